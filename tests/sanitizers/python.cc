// Python's interpreter, as a program that a sanitizer can be linked into. To preload the sanitizer
// instead would put it into every other program that a test starts.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int Py_BytesMain(int count, char** arguments);

/// Python and PyTorch leave much behind at exit.
extern "C" int __lsan_is_turned_off() { return 1; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

int main(int count, char** arguments) { return Py_BytesMain(count, arguments); }
