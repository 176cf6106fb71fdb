BUILT_IN_TRANSPORTS += BUILT_IN(cma)
libinternal_la_SOURCES += %D%/cma.cpp
