#pragma once

namespace tilebook::model {

/// Makes `open_device("model:ARCH")` work. Calling it again changes nothing.
void register_backend();

}  // namespace tilebook::model
