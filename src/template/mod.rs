//! Go templates, as generators use them.
