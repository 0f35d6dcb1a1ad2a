# What `cmake --install` puts in place.
include(GNUInstallDirs)

# Installs what `tpu-config generate KIND` prints as FOLDER/NAME.
function(install_generated kind folder name)
  set(here "${CMAKE_CURRENT_BINARY_DIR}")
  set(output "${here}/generated.${kind}")
  # Config files are looked for where there are none, so that a mistake in the builder's own does no harm.
  add_custom_command(OUTPUT "${output}" DEPENDS tpu-config VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E env "XDG_CONFIG_HOME=${here}" "HF_HOME=${here}"
            $<TARGET_FILE:tpu-config> generate ${kind} > "${output}")
  add_custom_target(generate-${kind} ALL DEPENDS "${output}")
  install(FILES "${output}" DESTINATION "${folder}" RENAME "${name}")
endfunction()

install(TARGETS tpu-config)
install_generated(man "${CMAKE_INSTALL_MANDIR}/man1" tpu-config.1)
install_generated(bash "${CMAKE_INSTALL_DATADIR}/bash-completion/completions" tpu-config)
install_generated(zsh "${CMAKE_INSTALL_DATADIR}/zsh/site-functions" _tpu-config)

# Laid out as in the checkout, so that the pages' links hold.
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" "${PROJECT_SOURCE_DIR}/README.md" TYPE DOC)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" "${PROJECT_SOURCE_DIR}/config" TYPE DOC USE_SOURCE_PERMISSIONS)
