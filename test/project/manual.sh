#!/usr/bin/env bash
# The manual agrees with the programs.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

settings_page_is_current() {
    need_tools
    built_with CUDA || skip "docs/settings.md lists the CUDA module's settings, and this build has none"
    "$TEST_BUILD_DIR/weft-info" --config --markdown >settings.md
    diff "$TEST_SOURCE_DIR/docs/settings.md" settings.md ||
        fail "docs/settings.md is stale: run contrib/dev docs"
}

reference() {
    need_program python3
    python3 "$TEST_SOURCE_DIR/contrib/reference" "$@"
}

api_page_is_current() {
    reference "$TEST_SOURCE_DIR/src/include/weft" >api.md
    diff "$TEST_SOURCE_DIR/docs/api.md" api.md || fail "docs/api.md is stale: run contrib/dev docs"
}

api_page_has_every_export() {
    local exported
    exported=$(nm -D --defined-only "$TEST_BUILD_DIR/.libs/libweft.so" |
        awk '$2 == "T" { sub(/@.*/, "", $3); print "### " $3 }')
    contains "$exported" "### weft_put"
    equal "$(grep -v -x -F -f "$TEST_SOURCE_DIR/docs/api.md" <<<"$exported" || true)" ""
}

reference_refuses_an_unknown_form() {
    mkdir headers
    printf '/** Fine. */\n#define WEFT_ONE 1\nint weft_hidden(void);\n' >headers/new.h
    exits_with 1 reference headers
    contains "$stderr" "new.h:3: "
}

flags_in() { grep -o -E -e '--[a-z][a-z-]*' | sort -u; }

# man_page_agrees PROGRAM: the lines after .TP are those that an option is explained under.
man_page_agrees() {
    local page=$TEST_SOURCE_DIR/docs/man/$1.1 flags
    [[ -x $TEST_BUILD_DIR/$1 ]] || skip "$1 is not built"
    flags=$("$TEST_BUILD_DIR/$1" --help | flags_in)
    contains "$flags" --version
    diff <(echo "$flags") <(grep -A 1 '^\.TP' "$page" | sed 's/\\-/-/g' | flags_in) ||
        fail "--help (<) and docs/man/$1.1 (>) have different flags"
}

man_pages_are_well_formed() {
    need_program groff
    exits_with 0 groff -man -ww -z -T utf8 "$TEST_SOURCE_DIR"/docs/man/*.1
    equal "$stderr" ""
}

rule() {
    need_program python3
    python3 "$TEST_SOURCE_DIR/test/project/manual.py" "$@"
}

# Not `make install`, which would relink libraries that other tests are using.
installed_manual_is_whole() {
    local pages
    need_tools
    make -s -C "$TEST_BUILD_DIR" DESTDIR="$scratch/stage" install-man install-docDATA install-manual-links
    [[ -f stage$(configured mandir)/man1/weft-info.1 ]]
    pages=stage$(configured docdir)
    ln -s "$TEST_SOURCE_DIR/docs/examples" "$pages"
    grep -q -F '](tutorial.md)' "$pages/README.md"
    rule links "$pages"
}

# finds RULE PAGE GOOD BAD: in a small tree, a page with the one text passes, and with the other not.
finds() {
    rm -rf tree
    mkdir -p tree/{src,docs/examples}
    echo 'fail("the port " "is down", WEFT_OK);' | tee tree/src/port.cpp >tree/docs/examples/one.c
    printf '%b\n' "$3" >"tree/docs/$2"
    rule "$1" tree
    printf '%b\n' "$4" >"tree/docs/$2"
    exits_with 1 rule "$1" tree
    contains "$stdout" "docs/$2: "
}

# shellcheck disable=SC2016 # The backticks are Markdown's.
rules_can_fail() {
    finds links new.md '[a](examples/one.c)' '[a](examples/two.c)'
    finds links new.md '# A `b`/c\n[a](new.md#a-bc)' '# A\n```\n# b\n```\n[`b`](#b)'
    finds names new.md '`WEFT_OK`' '`WEFT_O`'
    finds messages troubleshooting.md '| Message |\n| `the ... port is down` |' '| Message |\n| `is up` |'
    finds excerpts tutorial.md '```c\nfail("the port " "is down", WEFT_OK);\n```' '```c\nfail();\n```'
}

check "docs/settings.md is what weft-info prints" settings_page_is_current
check "docs/api.md is what the headers say" api_page_is_current
check "docs/api.md has an entry for each function that libweft exports" api_page_has_every_export
check "contrib/reference refuses a declaration that it cannot read" reference_refuses_an_unknown_form
for program in weft-aggregator weft-info weft-mpirun weft-perf; do
    check "the man page of $program explains the flags of its --help" man_page_agrees $program
done
check "the man pages format without warnings" man_pages_are_well_formed
check "links and their anchors resolve" rule links "$TEST_SOURCE_DIR"
check "they resolve in the installed pages too, and the man pages are installed" installed_manual_is_whole
check "the calls and settings that the manual names exist" rule names "$TEST_SOURCE_DIR"
check "the messages that docs/troubleshooting.md quotes exist" rule messages "$TEST_SOURCE_DIR"
check "the tutorial's code is the examples'" rule excerpts "$TEST_SOURCE_DIR"
check "a broken link, and a name, message or excerpt that does not exist, are found" rules_can_fail
finish
