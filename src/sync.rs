//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A poisoned lock only means that another task panicked; what our locks hold is plain data, and still good.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
