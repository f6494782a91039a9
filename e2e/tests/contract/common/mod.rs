//! Behaviour that we have in common with Capsule 0.14.

mod boundary;
mod identity;
mod items;
mod ownership;
mod pausing;
mod selection;
