//! Running a command under limits on its whole process tree.
