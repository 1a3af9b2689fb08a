//! The repro format, its expressions and inputs, the report and the judge.
