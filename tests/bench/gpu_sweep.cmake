add_executable(gpu_sweep_bench bench/gpu_sweep_bench.cpp)
target_link_libraries(gpu_sweep_bench PRIVATE tilebook::tuning)
tilebook_configure(gpu_sweep_bench)
