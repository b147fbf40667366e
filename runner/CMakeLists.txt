tilebook_library(runner FOLDERS process compile measure PUBLIC tilebook::db tilebook::launch PRIVATE benchmark::benchmark)
tilebook_use_cuda_headers(tilebook_runner)
