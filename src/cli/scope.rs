//! The options that give a scope.
