#!/bin/bash
# The API's tests with their ranks on two hosts: network namespaces that only a veth pair joins.
# The script runs three times, each inside one more namespace, which a descriptor keeps alive.
set -eu
PATH=$PATH:/usr/sbin:/sbin

skip() {
    echo "1..0 # SKIP $1"
    exit 0
}

case ${TEST_HOSTS_MADE:-0} in
0)
    for tool in ip nsenter unshare; do
        command -v "$tool" >/dev/null || skip "$tool is not installed"
    done
    why=$(unshare -Urn ip link add one type veth peer name other 2>&1) ||
        skip "cannot make a network namespace with a veth pair: $why"
    TEST_HOSTS_MADE=1 exec unshare -Urn bash "$0" "$@"
    ;;
1)
    exec 8</proc/self/ns/net
    TEST_HOSTS_MADE=2 exec unshare -n bash "$0" "$@"
    ;;
esac

exec 9</proc/self/ns/net
hosts=("/proc/$$/fd/8" "/proc/$$/fd/9")
ip link add eth1 type veth peer name eth1 netns "${hosts[0]}"
for index in 0 1; do
    nsenter --net="${hosts[index]}" ip -batch - <<END
link set lo up
address add 192.0.2.$((index + 1))/24 dev eth1
link set eth1 up
END
done

export TEST_RANK_NETNS=${hosts[0]},${hosts[1]} WEFT_TCP_INTERFACES=all
"${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" \
    ^past_4_gib "$@" 8<&- 9<&-
