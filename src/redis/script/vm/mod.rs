//! A Lua 5.1 interpreter that can be paused, or dropped, at any point of a script.
//!
//! Lua cannot yield across `pcall`, so it runs on a stack of its own, and that is what pauses.
//! To end a script is never to resume it, which no `pcall` can catch. Nothing is unwound: what the
//! abandoned frames owned is in the interpreter's [`heap`], which is freed whole. Code that runs on
//! that stack must therefore keep its bytes in a [`Buffer`], never in a `Vec` or `String`.
//!
//! `mlua`'s safe layer owns Rust memory in its frames and raises errors that are not strings, so
//! this module fences its raw bindings instead. Lua raises errors by `longjmp`, which needs no
//! unwinding support. None crosses a frame with a destructor: allocation never fails, calls into
//! Lua are protected, and a [`Function`]'s error is raised only once it has returned.

#![expect(unsafe_code, reason = "this module is the fence around Lua's C interface")]

mod arguments;
mod buffer;
mod context;
mod frame;
mod function;
mod heap;
mod load;
mod table;
mod value;

use std::io;
use std::rc::Rc;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};

pub use self::buffer::Buffer;
use self::context::Context;
pub use self::context::Meter;
pub use self::frame::Lua;
pub use self::function::{Function, Raised, Result};
pub use self::table::Kept;
pub use self::value::{Table, Text, Value, truncate};
use super::Locals;

/// Lua nests at most 200 C calls, in a fraction of this. Our own recursion asks
/// [`Lua::can_descend`]. Pages cost nothing until they are touched.
const STACK_BYTES: usize = 2 << 20;

pub struct Vm {
    context: Rc<Context>,
    stack: DefaultStack,
}

/// Why a task has stopped short of its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It has had its slice of time.
    GiveWay,
    /// It wants the command in [`Task::request`] run.
    Request,
    /// It cannot go on.
    OutOfMemory,
}

/// Work in progress on an interpreter. If it is dropped unfinished, that cannot be reused.
pub struct Task<'a, T> {
    coroutine: Coroutine<(), Pause, T, &'a mut DefaultStack>,
    context: &'a Context,
}

impl Vm {
    pub fn new() -> io::Result<Self> {
        let stack = DefaultStack::new(STACK_BYTES)?;
        Ok(Self { context: Rc::new(Context::new(stack.limit().get())), stack })
    }

    /// False once a task was cut short, changed what later ones would see, or grew the heap large.
    pub fn is_reusable(&self) -> bool {
        let context = &self.context;
        !context.is_mid_task.get() && !context.is_altered.get() && context.heap.is_small()
    }

    pub fn locals(&self) -> &Locals {
        &self.context.locals
    }

    /// Prepares `work`, which begins at the first [`Task::resume`].
    pub fn start<'a, T>(
        &'a mut self,
        memory_limit: usize,
        work: impl FnOnce(&mut Lua) -> T + 'a,
    ) -> Task<'a, T> {
        let context = &*self.context;
        assert!(!context.is_mid_task.get(), "an abandoned interpreter may be in any state");
        context.heap.set_limit(memory_limit);
        // SAFETY: the task cannot outlive what `work` borrows, and nothing else can resume it.
        let coroutine = unsafe {
            Coroutine::with_stack_unchecked(&mut self.stack, move |yielder, ()| {
                context.enter(yielder, |state| Lua::new(state, context).scope(work))
            })
        };
        Task { coroutine, context }
    }
}

impl<'a, T> Task<'a, T> {
    pub fn resume(&mut self) -> CoroutineResult<Pause, T> {
        self.context.request.borrow_mut().clear();
        self.coroutine.resume(())
    }

    /// Ends a task at its request by raising an error there, which usually saves the interpreter.
    /// A script that catches the error is dropped at its next pause, so before any other command.
    pub fn cancel(mut self) {
        self.context.is_cancelled.set(true);
        self.context.begin_slice();
        self.resume();
    }

    /// The words of the command that the task has paused for.
    pub fn request<'t, C: FromIterator<&'t [u8]>>(&'t self) -> C {
        // SAFETY: the paused frame anchors these strings until `resume`, which forgets them.
        self.context.request.borrow().iter().map(|word| unsafe { &**word }).collect()
    }

    pub fn locals(&self) -> &'a Locals {
        &self.context.locals
    }
}

impl<T> Drop for Task<'_, T> {
    fn drop(&mut self) {
        if self.coroutine.started() {
            // SAFETY: no frame on the stack needs its destructor run, as the module's comment
            // explains, and an interpreter that was cut short is never entered again.
            unsafe { self.coroutine.force_reset() }
        }
    }
}
