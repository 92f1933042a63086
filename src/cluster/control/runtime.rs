//! Tokio for openraft, with nothing left to chance, so that a simulation can be replayed.
//!
//! Election timeouts come from `fastrand`. Tokio's `watch` wakes its receivers in an order drawn
//! from the system's randomness, so there is one here that wakes them in turn.

use std::cell::{Cell, Ref, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use openraft::rt::watch::{RecvError, SendError, Watch, WatchReceiver, WatchSender};
use openraft::{AsyncRuntime, TokioInstant, TokioRuntime as Tokio};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Sleep, Timeout};

#[derive(Debug)]
pub struct Runtime(Tokio);

impl AsyncRuntime for Runtime {
    type JoinError = JoinError;
    type JoinHandle<T: 'static> = JoinHandle<T>;
    type Sleep = Sleep;
    type Instant = TokioInstant;
    type TimeoutError = tokio::time::error::Elapsed;
    type Timeout<R, F: Future<Output = R>> = Timeout<F>;
    type ThreadLocalRng = SmallRng;
    type Mpsc = <Tokio as AsyncRuntime>::Mpsc;
    type Watch = InTurn;
    type Oneshot = <Tokio as AsyncRuntime>::Oneshot;
    type Mutex<T: 'static> = <Tokio as AsyncRuntime>::Mutex<T>;

    fn thread_rng() -> SmallRng {
        SmallRng::seed_from_u64(fastrand::u64(..))
    }

    fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
        Tokio::spawn(future)
    }

    fn spawn_blocking<F, T>(work: F) -> impl Future<Output = io::Result<T>> + Send
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Tokio::spawn_blocking(work)
    }

    fn sleep(duration: Duration) -> Sleep {
        Tokio::sleep(duration)
    }

    fn sleep_until(deadline: TokioInstant) -> Sleep {
        Tokio::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R>>(duration: Duration, future: F) -> Timeout<F> {
        Tokio::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R>>(deadline: TokioInstant, future: F) -> Timeout<F> {
        Tokio::timeout_at(deadline, future)
    }

    fn is_panic(error: &JoinError) -> bool {
        error.is_panic()
    }

    fn new(threads: usize) -> Self {
        Self(Tokio::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}

pub struct InTurn;

struct Shared<T> {
    value: RefCell<T>,
    version: Cell<u64>,
    senders: Cell<usize>,
    bell: Notify,
}

pub struct Sender<T>(Rc<Shared<T>>);

pub struct Receiver<T> {
    shared: Rc<Shared<T>>,
    seen: u64,
}

impl Watch for InTurn {
    type Sender<T> = Sender<T>;
    type Receiver<T> = Receiver<T>;
    type Ref<'a, T: 'a> = Ref<'a, T>;

    fn channel<T>(value: T) -> (Sender<T>, Receiver<T>) {
        let (value, version, senders) = (value.into(), 0.into(), 1.into());
        let shared = Rc::new(Shared { value, version, senders, bell: Notify::new() });
        (Sender(Rc::clone(&shared)), Receiver { shared, seen: 0 })
    }
}

impl<T> WatchSender<InTurn, T> for Sender<T> {
    fn send(&self, value: T) -> Result<(), SendError<T>> {
        if Rc::strong_count(&self.0) == self.0.senders.get() {
            return Err(SendError(value));
        }
        let _old = self.0.value.replace(value);
        self.send_if_modified(|_| true);
        Ok(())
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let is_modified = modify(&mut self.0.value.borrow_mut());
        if is_modified {
            self.0.version.update(|it| it + 1);
            self.0.bell.notify_waiters();
        }
        is_modified
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.0.value.borrow()
    }

    fn subscribe(&self) -> Receiver<T> {
        Receiver { shared: Rc::clone(&self.0), seen: self.0.version.get() }
    }
}

impl<T> WatchReceiver<InTurn, T> for Receiver<T> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        while self.seen == self.shared.version.get() {
            if self.shared.senders.get() == 0 {
                return Err(RecvError(()));
            }
            self.shared.bell.notified().await;
        }
        self.seen = self.shared.version.get();
        Ok(())
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.shared.value.borrow()
    }

    fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.seen = self.shared.version.get();
        self.shared.value.borrow()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.update(|it| it + 1);
        Self(Rc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.senders.update(|it| it - 1);
        self.0.bell.notify_waiters();
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self { shared: Rc::clone(&self.shared), seen: self.seen }
    }
}
