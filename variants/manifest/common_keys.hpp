// What op.toml and family.toml have in common.
#pragma once

#include "variants/manifest/field.hpp"
#include "variants/manifest/op.hpp"

namespace tilebook {

void check_format(const Field& top);

/// Fails unless `name` is an identifier that means nothing in `scope` and is none of `buffers`.
void check_new_name(const Field& field, const std::string& name, const Expr::Scope& scope,
                    std::span<const Buffer> buffers);

/// Adds a [let] table to `lets`, which `scope` must consult.
void read_lets(const Field& table, const Expr::Scope& scope, std::span<const Buffer> buffers, Lets& lets);

/// Reads `rtol` and `atol`.
Tolerance read_tolerance(const Field& table);

/// An integer, a boolean or a name, as a variant's name writes it.
std::string value_text(const Field& value, bool any_string = false);

/// Reads a list of such values. Names are taken as words.
Axis read_values(const Field& list, bool any_string = false);

/// A dtype's name, or a trait that holds one.
DType read_dtype(const Field& field, const Expr::Scope& scope);

/// Reads `name`, `dtype` and `shape`. The name must be new among `others`.
Buffer read_buffer(const Field& table, const Expr::Scope& scope, std::span<const Buffer> others);

/// Adds the [[tensor_map]] and [[step]] tables of `parent` to a recipe that has its dimensions, buffers and
/// scalars. An argument that names one of the `absent` tensors is a null pointer.
void read_steps(const Field& parent, const Expr::Scope& scope, std::span<const std::string> absent,
                Recipe& recipe);

}  // namespace tilebook
