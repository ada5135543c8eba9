#![cfg(test)]

mod limits;
mod properties;
mod reading;
