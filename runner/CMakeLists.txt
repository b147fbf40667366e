tilebook_library(runner FOLDERS process compile measure PUBLIC tilebook::db tilebook::launch
                 PRIVATE benchmark::benchmark nlohmann_json::nlohmann_json)
tilebook_use_cuda_headers(tilebook_runner)
tilebook_use_hip(tilebook_runner amd)  # for hipRTC
tilebook_share(hip compile/hip_headers)
tilebook_share(python measure/python)
tilebook_share(tilebook_triton ../python/tilebook/_triton)
