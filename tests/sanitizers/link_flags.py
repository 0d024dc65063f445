"""Prints the flags that link a program with this Python's interpreter."""

from sysconfig import get_config_var as setting

folder = setting("LIBDIR")
print(
    f"-L{folder} -L{setting('LIBPL')} -Wl,-rpath,{folder} -rdynamic -lpython{setting('LDVERSION')}",
    setting("LIBS"),
)
