mod addresses;
mod hostile;
mod instruments;
mod kernels;
mod oracle;
mod support;
