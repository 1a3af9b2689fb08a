// Stands in for NVTX's C interface. With no profiler attached its functions do nothing, and so do these.
#pragma once

#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))
enum { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB };
enum { NVTX_MESSAGE_UNKNOWN, NVTX_MESSAGE_TYPE_ASCII };

typedef uint64_t nvtxRangeId_t;
typedef struct {
  uint16_t version, size;
  uint32_t category;
  int32_t colorType;
  uint32_t color;
  int32_t messageType;
  struct {
    const char* ascii;
  } message;
} nvtxEventAttributes_t;

static inline int warpdiff_ignore_marker(const void* marker) { return (void)marker, 0; }
#define nvtxMarkA warpdiff_ignore_marker
#define nvtxMarkEx warpdiff_ignore_marker
#define nvtxMark nvtxMarkA
#define nvtxRangePushA warpdiff_ignore_marker
#define nvtxRangePushEx warpdiff_ignore_marker
#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStartA warpdiff_ignore_marker
#define nvtxRangeStartEx warpdiff_ignore_marker
#define nvtxRangeStart nvtxRangeStartA
static inline int nvtxRangePop(void) { return 0; }
static inline void nvtxRangeEnd(nvtxRangeId_t range) { (void)range; }
