#!/usr/bin/env python3
"""Plays the program whose name it has, for bench.sh. It notes each measurement in ./calls."""

import json
import os
import socket
import sys
import time
from pathlib import Path

ARGUMENTS = sys.argv[1:]
FAULT = os.environ.get("DOUBLE_FAULT")
SETTINGS = ("WEFT_DEVICE_PATH", "WEFT_TRANSPORTS", "UCX_TLS", "UCX_NET_DEVICES", "UCX_ALLOC_PRIO")


def note(who: str) -> int:
    """Returns how many measurements that program had made before."""
    with open("calls", "a+") as calls:
        calls.seek(0)
        before = sum(line.startswith(who) for line in calls)
        settings = [f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ]
        print(who, *ARGUMENTS, *settings, file=calls)
    return before


def weft_perf() -> None:
    if "--json" in ARGUMENTS:
        figure = (1, 900, 30, 20, 40)[note("weft") % 5]
        path = {"transport": "double", "protocol": "direct"}
        latency = 6.6 if "--posted=10000" in ARGUMENTS else 2.2
        figures = {"bandwidth_gb_s": figure, "rate_m_s": figure, "latency_us": latency}
        print(json.dumps({**figures, **path}))
    elif FAULT == "no-gpu":
        sys.exit("there is no driver")


def raw_loop() -> None:
    for _ in sys.stdin:
        note("raw")
        if FAULT == "raw-hangs":
            time.sleep(60)
        print(json.dumps({"bandwidth_gb_s": 32}), flush=True)


def ucx_perftest() -> None:
    address = ("127.0.0.1", int(ARGUMENTS[ARGUMENTS.index("-p") + 1]))
    if FAULT == "ucx-fails":
        print("UCX  ERROR no such device")
        sys.exit(3)
    if address[0] not in ARGUMENTS:
        with socket.create_server(address) as server:
            server.settimeout(60)
            server.accept()
        return
    socket.create_connection(address).close()
    note("ucx")
    print("iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr")
    print("[1.5] UCX  WARN  a line, of the log")
    print(" 200,1.000,2.000,3.000,4.00,10000.00,5,150000")


{"weft-perf": weft_perf, "ucx_perftest": ucx_perftest}.get(Path(sys.argv[0]).name, raw_loop)()
