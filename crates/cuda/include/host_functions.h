// NVRTC refuses host functions outright; with --device-as-default-execution-space they pass as device functions.
#undef __host__
#define __host__
