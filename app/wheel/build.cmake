# Run by CPack on the installed files: makes them a wheel, which pip unpacks into an environment's prefix.
set(root "${CPACK_TEMPORARY_DIRECTORY}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/pyproject.toml.in" "${root}/pyproject.toml" @ONLY)
file(COPY "${CMAKE_CURRENT_LIST_DIR}/hatch_build.py" DESTINATION "${root}")
# Debian's Python has Debian's hatchling, so nothing is downloaded. The check would ask for editables,
# which Debian 12 lacks and only an editable install uses.
execute_process(COMMAND /usr/bin/python3 -m build --wheel --no-isolation --skip-dependency-check "${root}"
                COMMAND_ERROR_IS_FATAL ANY)
file(GLOB CPACK_EXTERNAL_BUILT_PACKAGES "${root}/dist/*.whl")
