//! Maps and reads any tensor of any checkpoint, by name, at any size.
