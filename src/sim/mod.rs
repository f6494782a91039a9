//! The real engine on a paused clock, against an in-memory API server.

#[allow(unused)]
mod seam;
