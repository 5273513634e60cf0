find_package(GTest REQUIRED)

target_compile_options(tensorfeed_core PRIVATE -O1 PUBLIC -g1)
target_compile_definitions(tensorfeed_core PUBLIC _GLIBCXX_ASSERTIONS)

# The sanitizers keep loops from being vectorised, so the cast kernels are built once more as they ship, renamed.
add_library(vectorised_kernels OBJECT ../kernels/convert.cc)
target_include_directories(vectorised_kernels PRIVATE ..)
target_compile_options(vectorised_kernels PRIVATE -O3 -fno-sanitize=all)
target_compile_definitions(vectorised_kernels PRIVATE Convert=ConvertVectorised BestVectorLevel=UnusedVectorLevel)

file(GLOB TEST_SOURCES CONFIGURE_DEPENDS *.cc)
add_executable(tensorfeed_tests ${TEST_SOURCES})
set_target_properties(tensorfeed_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
target_precompile_headers(tensorfeed_tests PRIVATE <gtest/gtest.h> <random>)
target_link_libraries(tensorfeed_tests PRIVATE tensorfeed_core vectorised_kernels GTest::gtest_main)
