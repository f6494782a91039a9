//! What `config/` installs, on a real API server.

mod binary;
mod guard;
mod orphaning;
mod recipes;
mod rights;
mod routes;
mod support;
