BUILT_IN_TRANSPORTS += BUILT_IN(self)
libinternal_la_SOURCES += %D%/self.cpp
