find_package(Catch2 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-tests ${sources})
target_include_directories(unit-tests PRIVATE "${PROJECT_SOURCE_DIR}/app")
target_link_libraries(unit-tests PRIVATE tpu_config Catch2::Catch2)
# Optimising Catch2's macros takes far longer than running the tests.
target_compile_options(unit-tests PRIVATE -O0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_test(NAME unit-tests COMMAND unit-tests)
