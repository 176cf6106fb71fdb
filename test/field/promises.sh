#!/usr/bin/env bash
# Every test that docs/reliability.md names exists.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

# As FOLDER:NAME. From the sources, since a build may lack a suite; but this one makes up names too.
all_tests() {
    (cd "$TEST_SOURCE_DIR/test" && grep -r -o -E --include='*.cpp' '^WEFT_[A-Z_]*TEST[A-Z_]*\(\w+' .) |
        sed -E 's|^\./([^/]*)/.*\(|\1:|'
    "$TEST_BUILD_DIR/test/weft-test-field" --list | sed -n '/^[a-z]/s/^/field:/p'
}

# absent_from PAGE: prints the tests that it names and that do not exist.
absent_from() {
    local name
    all_tests >tests
    # shellcheck disable=SC2016 # The backquotes are Markdown's.
    grep -o -E '`[a-z]+:\w+\*?`' "$1" | tr -d '`' | while read -r name; do
        grep -q -x -e "${name/\*/.*}" tests || echo "$name"
    done
}

named_tests_exist() {
    local absent
    absent=$(absent_from "$TEST_SOURCE_DIR/docs/reliability.md")
    equal "$absent" ""
}

a_wrong_name_is_noticed() {
    # shellcheck disable=SC2016 # As above.
    echo '`api:rights_are_kept`, `api:rights_are`, `unit:rights_*`, `api:rights_*`' >page
    equal "$(absent_from page | xargs)" 'api:rights_are unit:rights_*'
}

check "every test that docs/reliability.md names exists" named_tests_exist
check "a name that is cut short, or in another folder, is noticed" a_wrong_name_is_noticed
finish
