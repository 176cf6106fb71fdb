// The processes of a test end with _exit, which would skip the search for leaks. The programs are
// linked with --wrap=_exit, so it comes here.
// A child that was forked amid threads ends with std::_Exit, since it would take what those threads
// hold for leaks.

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chose the names.
/// Null in the build of contrib/coverage, which has no sanitizer.
extern "C" [[gnu::weak]] void __lsan_do_leak_check();
extern "C" [[noreturn]] void __real__exit(int status);

extern "C" [[noreturn]] void __wrap__exit(int status) {
    if (status == 0 && __lsan_do_leak_check != nullptr) {
        __lsan_do_leak_check();
    }
    __real__exit(status);
}
// NOLINTEND(bugprone-reserved-identifier)
