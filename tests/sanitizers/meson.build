# Never linked here, but by scripts/sanitize. This keeps it compiling, and linted.
static_library('sanitized_python', 'python.cc')
