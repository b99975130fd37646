sylvite_glob(schedule_fuzzer_sources ${CMAKE_CURRENT_SOURCE_DIR})
sylvite_unite(schedule_fuzzer_sources fuzz)
add_executable(fuzz_schedules ${schedule_fuzzer_sources})
target_include_directories(fuzz_schedules PRIVATE ${PROJECT_SOURCE_DIR}/fuzz ${PROJECT_SOURCE_DIR}/src)
target_compile_options(fuzz_schedules PRIVATE -O1)
target_link_libraries(fuzz_schedules PRIVATE sylvite_app_support)

add_test(NAME fuzz_schedules.found COMMAND fuzz_schedules --no-shrink --replay ${CMAKE_CURRENT_SOURCE_DIR}/found)
add_test(NAME fuzz_schedules.seeded COMMAND fuzz_schedules --seed 1 --scripts 600)
