//! The resources that users write, and the CRDs generated from them.
