// Weft for C++17 and later: a move-only owner for each handle of weft.h, which has the details.
//
//  - A failed call throws weft::Error. A posting call returns false for WEFT_AGAIN: poll, then
//    retry. Posting and polling allocate nothing.
//  - An object must not outlive what it was made from, nor a Region its Memory. Declaring them in
//    the order of their making sees to that.
//  - get() gives the raw handle, for use with the C API.
#pragma once

#include <weft/cpp/context.hpp>
#include <weft/cpp/ep.hpp>
#include <weft/cpp/explanation.hpp>
#include <weft/cpp/memory.hpp>
#include <weft/cpp/operation.hpp>
#include <weft/cpp/owner.hpp>
#include <weft/cpp/worker.hpp>
