add_subdirectory(parsers)
if(SYLVITE_BUILD_APPS)
  add_subdirectory(schedules)
endif()
