mod addresses;
mod graphs;
mod hostile;
mod instruments;
mod kernels;
mod oracle;
mod parts;
mod support;
