//! Toolkits, NVRTC and the CUDA driver.
