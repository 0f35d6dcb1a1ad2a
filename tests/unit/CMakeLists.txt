find_package(Catch2 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-tests ${sources})
target_include_directories(unit-tests PRIVATE "${PROJECT_SOURCE_DIR}/app")
target_link_libraries(unit-tests PRIVATE tpu_config Catch2::Catch2)
# Optimising Catch2's macros takes far longer than running the tests.
target_compile_options(unit-tests PRIVATE -O0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The model of a night has none of those macros and runs very often, so it is optimised as the library is.
file(GLOB night_sources CONFIGURE_DEPENDS night/*.cpp)
add_library(night-model OBJECT ${night_sources})
target_include_directories(night-model PRIVATE . "${PROJECT_SOURCE_DIR}/app")
target_link_libraries(night-model PRIVATE tpu_config)
target_link_libraries(unit-tests PRIVATE night-model)

add_test(NAME unit-tests COMMAND unit-tests)
