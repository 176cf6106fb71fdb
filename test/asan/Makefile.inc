# The suites under AddressSanitizer with UBSan. The library, the modules and the adapters are built
# once more, into asan/, which is laid out like the build itself. The tests' own objects are only
# linked again. The fuzzers use the same library.
TESTS += %D%/suites.sh
EXTRA_DIST += %D%/common.sh %D%/compile-together %D%/ignored.txt %D%/leak_check.cpp \
	%D%/planted.cpp %D%/suites.sh

if HAVE_ASAN
asan = asan
asan_checks = -fsanitize=address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all \
	-fsanitize-address-outline-instrumentation -fsanitize-ignorelist=$(asan_ignored) \
	-fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp \
	-fsanitize-coverage-ignorelist=$(asan_ignored) -D_GLIBCXX_ASSERTIONS

asan_ignored = $(srcdir)/%D%/ignored.txt
asan_flags = -std=c++20 -pthread -fPIC -O0 -gline-tables-only -gdwarf-4 -w $(asan_checks)
asan_link = $(MKDIR_P) $(@D) && $(ASAN_CXX) $(asan_flags) $(LDFLAGS) -o $@ $(filter %.o %.a,$^)
asan_library = -L$(asan) -lweft-checked -Wl,-rpath,$(abs_builddir)/$(asan)

asan_library_sources = $(libinternal_la_SOURCES) $(libreduce_la_SOURCES) $(libweft_la_SOURCES)
asan_verbs_sources = $(libverbs_choices_la_SOURCES) $(module_libweft_verbs_la_SOURCES)
asan_sources = $(asan_library_sources) $(module_libweft_cuda_la_SOURCES) $(asan_verbs_sources) \
	$(module_libweft_ofi_la_SOURCES) $(provider_libweft_fi_la_SOURCES) \
	$(libnccl_net_weft_la_SOURCES) %D%/planted.cpp $(fuzz_sources)
asan_cppflags = $(DEFS) $(DEFAULT_INCLUDES) -I$(srcdir) $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS) \
	$(provider_libweft_fi_la_CPPFLAGS) $(VERBS_CFLAGS) $(CPPFLAGS)

# There is one object for each folder of sources. Its list changes only when they come or go.
asan_objects = $(patsubst %/,$(asan)/objects/%.o,$(sort $(dir $(filter %.cpp,$(1)))))
asan_sources_in = $(foreach file,$(filter %.cpp,$(asan_sources)),$(if $(filter $(1)/,$(dir $(file))),$(file)))

asan_all = $(call asan_objects,$(asan_sources))

$(asan_all:.o=.list): $(asan)/objects/%.list: Makefile
	@$(MKDIR_P) $(@D) && list='$(call asan_sources_in,$*)' && \
		{ test "$$(cat $@ 2>/dev/null)" = "$$list" || echo "$$list" >$@; }

$(asan_all): $(asan)/objects/%.o: $(asan)/objects/%.list $(asan_ignored)
	$(AM_V_CXX)$(srcdir)/%D%/compile-together $@ $$(cat $<) -- \
		$(filter %ccache,$(CXX)) $(ASAN_CXX) $(asan_cppflags) $(asan_flags)

-include $(wildcard $(asan_all:=.*.d))

# It hides nothing, so it serves the tests of the insides too. It calls its own copies of inline
# functions, since the tests' copies have no checks.
$(asan)/libweft-checked.so: $(call asan_objects,$(asan_library_sources))
	$(AM_V_CXXLD)$(asan_link) -shared -Wl,-Bsymbolic-functions $(HWLOC_LIBS) $(CRYPTO_LIBS) $(LIBS)

asan_suites = api channel collective conformance limits message nccl network topology \
	topology-api unit
asan_plugins = $(asan)/.libs/libnccl-net-weft.so
$(asan)/.libs/libnccl-net-weft.so: $(call asan_objects,$(libnccl_net_weft_la_SOURCES))

$(asan)/test/weft-test-api: $(test_weft_test_api_OBJECTS)
$(asan)/test/weft-test-channel: $(test_weft_test_channel_OBJECTS)
$(asan)/test/weft-test-collective: $(test_weft_test_collective_OBJECTS)
$(asan)/test/weft-test-conformance: $(test_weft_test_conformance_OBJECTS)
$(asan)/test/weft-test-limits: $(test_weft_test_limits_OBJECTS)
$(asan)/test/weft-test-message: $(test_weft_test_message_OBJECTS)
$(asan)/test/weft-test-nccl: $(test_weft_test_nccl_OBJECTS)
$(asan)/test/weft-test-network: $(test_weft_test_network_OBJECTS)
$(asan)/test/weft-test-topology: $(test_weft_test_topology_OBJECTS)
$(asan)/test/weft-test-topology-api: $(test_weft_test_topology_api_OBJECTS)
$(asan)/test/weft-test-unit: $(test_weft_test_unit_OBJECTS)

if HAVE_CUDA
asan_suites += cuda
asan_plugins += $(asan)/module/.libs/libweft-cuda.so
$(asan)/test/weft-test-cuda: $(test_weft_test_cuda_OBJECTS)
$(asan)/module/.libs/libweft-cuda.so: $(call asan_objects,$(module_libweft_cuda_la_SOURCES)) \
	$(asan)/objects/kernel_image.o
$(asan)/objects/kernel_image.o: module/kernel_image.cpp
	$(AM_V_CXX)$(MKDIR_P) $(@D) && $(CXX) -fPIC -c -o $@ module/kernel_image.cpp
endif

if HAVE_OFI
asan_suites += provider
asan_plugins += $(asan)/module/.libs/libweft-ofi.so $(asan)/provider/.libs/libweft-fi.so
$(asan)/test/weft-test-provider: $(test_weft_test_provider_OBJECTS)
$(asan)/test/weft-test-provider: asan_more = $(OFI_LDFLAGS) -lfabric
$(asan)/module/.libs/libweft-ofi.so: $(call asan_objects,$(module_libweft_ofi_la_SOURCES))
$(asan)/provider/.libs/libweft-fi.so: $(call asan_objects,$(provider_libweft_fi_la_SOURCES))
endif

$(asan_plugins): | $(asan)/libweft-checked.so
	$(AM_V_CXXLD)$(asan_link) -shared -Wl,-Bsymbolic,-z,nodelete,--as-needed $(asan_library)

$(asan)/objects/leak_check.o: %D%/leak_check.cpp
	$(AM_V_CXX)$(MKDIR_P) $(@D) && $(ASAN_CXX) -fPIC -c -o $@ $<

$(asan)/test/weft-test-planted: $(call asan_objects,%D%/planted.cpp)

asan_programs = $(patsubst %,$(asan)/test/weft-test-%,planted $(asan_suites))
$(asan_programs): $(asan)/objects/leak_check.o test/libsupport.la test/libgpu.la test/libharness.la \
		| $(asan)/libweft-checked.so
	$(AM_V_CXXLD)$(asan_link) -Wl,--wrap=_exit test/.libs/libsupport.a test/.libs/libgpu.a \
		test/.libs/libharness.a $(asan_library) $(asan_more) $(HWLOC_LIBS) $(CHECK_LIBS) $(LIBS)

check_DATA += $(asan_programs) $(asan_plugins)

mostlyclean-local:
	rm -rf $(asan)
endif
