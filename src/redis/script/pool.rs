//! A thread's interpreters, one for each script in flight.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::Semaphore;

use super::vm::Vm;
use crate::redis::{Error, Result};

/// Further scripts wait their turn.
const MAX_IN_FLIGHT: usize = 32;
const KEPT_REPLY_BYTES: usize = 64 << 10;

thread_local! {
    static POOL: Rc<Pool> = Rc::new(Pool {
        idle: RefCell::default(),
        places: Semaphore::new(MAX_IN_FLIGHT),
    });
}

struct Pool {
    /// The last one used comes first, as it has the most scripts compiled.
    idle: RefCell<Vec<Vm>>,
    places: Semaphore,
}

/// Gives its interpreter back when dropped.
pub struct Lease {
    pool: Rc<Pool>,
    vm: Option<Vm>,
}

impl Lease {
    pub async fn take() -> Result<Self> {
        let pool = POOL.with(Rc::clone);
        let place = pool.places.acquire().await.expect("it is never closed");
        let vm = pool.idle.borrow_mut().pop().map_or_else(Vm::new, Ok);
        let vm = vm.map_err(|error| Error::new(format!("OOM no stack for the script: {error}")))?;
        place.forget();
        Ok(Self { pool, vm: Some(vm) })
    }

    pub fn vm(&mut self) -> &mut Vm {
        self.vm.as_mut().expect("only dropping takes it")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(vm) = self.vm.take().filter(Vm::is_reusable) {
            if vm.locals().reply.borrow().capacity() > KEPT_REPLY_BYTES {
                vm.locals().reply.take();
            }
            self.pool.idle.borrow_mut().push(vm);
        }
        self.pool.places.add_permits(1);
    }
}
