//! What Lua's callbacks share: the heap, the way to pause, and the count that says when to.
//!
//! Work is counted in steps, and the clock is read when enough have been taken. One instruction or
//! library call may scan the whole heap, by comparing two long strings say, so each counts for more
//! as the heap grows. That bounds the time between readings however the script spends it.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::{Duration, Instant};

use corosensei::Yielder;
use mlua::ffi::{self, lua_State};

use super::Pause;
use super::heap::Heap;
use crate::redis::script::Locals;

const SLICE: Duration = Duration::from_millis(1);
const STEPS_PER_READING: usize = 1 << 15;
const HEAP_BYTES_PER_STEP: usize = 1 << 15;
const INSTRUCTIONS_PER_CALL: usize = 4;
const ALLOCATED_BYTES_PER_STEP: usize = 16;
/// A coroutine keeps the hook that it was born with, so that must suit the largest heap.
const INSTRUCTIONS_PER_HOOK_WITH_COROUTINES: usize = 4;
/// Left for the deepest library call that does not ask [`Context::has_stack`].
const STACK_RESERVE_BYTES: usize = 128 << 10;

pub struct Context {
    pub heap: Heap,
    pub locals: Locals,
    pub request: RefCell<Vec<*const [u8]>>,
    pub is_mid_task: Cell<bool>,
    pub is_altered: Cell<bool>,
    pub is_cancelled: Cell<bool>,
    has_coroutines: Cell<bool>,
    state: Cell<*mut lua_State>,
    yielder: Cell<*const Yielder<(), Pause>>,
    stack_limit: usize,
    steps_left: Cell<usize>,
    slice_start: Cell<Instant>,
}

/// Counts the work of a library function, which pauses whenever its slice of time is over.
#[derive(Clone, Copy)]
pub struct Meter<'s>(pub(super) &'s Context);

impl Meter<'_> {
    /// A step is a few nanoseconds' work, such as looking at one byte.
    #[inline]
    pub fn spend(self, steps: usize) {
        match self.0.steps_left.get().checked_sub(steps) {
            Some(left) => self.0.steps_left.set(left),
            None => self.0.read_clock(),
        }
    }
}

impl Context {
    pub fn new(stack_limit: usize) -> Self {
        Self {
            heap: Heap::new(),
            locals: Locals::default(),
            request: RefCell::default(),
            is_mid_task: Cell::new(false),
            is_altered: Cell::new(false),
            is_cancelled: Cell::new(false),
            has_coroutines: Cell::new(false),
            state: Cell::new(ptr::null_mut()),
            yielder: Cell::new(ptr::null()),
            stack_limit,
            steps_left: Cell::new(STEPS_PER_READING),
            slice_start: Cell::new(Instant::now()),
        }
    }

    /// # Safety
    /// `state` was made by [`Self::enter`], or is one of that state's threads.
    pub unsafe fn of<'a>(state: *mut lua_State) -> &'a Self {
        let mut context = ptr::null_mut();
        // SAFETY: the allocator's data is the context, which outlives the state.
        unsafe {
            ffi::lua_getallocf(state, &mut context);
            &*context.cast()
        }
    }

    /// Runs a task, on the stack that `yielder` belongs to. Lua is touched nowhere else.
    pub fn enter<T>(
        &self,
        yielder: &Yielder<(), Pause>,
        task: impl FnOnce(*mut lua_State) -> T,
    ) -> T {
        self.is_mid_task.set(true);
        self.yielder.set(yielder);
        self.is_cancelled.set(false);
        self.begin_slice();
        if self.state.get().is_null() {
            let context = ptr::from_ref(self).cast_mut().cast();
            // SAFETY: the context never moves, and the state's memory is its own.
            self.state.set(unsafe { ffi::lua_newstate(allocate, context) });
        }
        self.has_coroutines.set(false);
        self.set_hook();
        let outcome = task(self.state.get());
        self.is_mid_task.set(false);
        outcome
    }

    pub fn pause(&self, reason: Pause) {
        // SAFETY: callers run inside `enter`, while its yielder lives.
        unsafe { &*self.yielder.get() }.suspend(reason);
    }

    pub fn run_out_of_memory(&self) -> ! {
        loop {
            self.pause(Pause::OutOfMemory);
        }
    }

    #[cold]
    pub fn read_clock(&self) {
        self.steps_left.set(STEPS_PER_READING);
        if self.slice_start.get().elapsed() >= SLICE {
            self.pause(Pause::GiveWay);
            self.begin_slice();
        }
    }

    pub fn begin_slice(&self) {
        self.slice_start.set(Instant::now());
    }

    pub fn has_stack(&self) -> bool {
        let here = 0u8;
        ptr::from_ref(&here).addr() > self.stack_limit + STACK_RESERVE_BYTES
    }

    pub fn expect_coroutines(&self) {
        if !self.has_coroutines.replace(true) {
            self.set_hook();
        }
    }

    /// Like `realloc`, but never returns if a limit forbids it.
    ///
    /// # Safety
    /// `block` is null or a live block of this heap.
    pub unsafe fn resize(&self, block: *mut u8, bytes: usize) -> *mut u8 {
        Meter(self).spend(bytes / ALLOCATED_BYTES_PER_STEP);
        let allowance = self.heap.allowance();
        // SAFETY: the caller's promise.
        let block = unsafe { self.heap.resize(block, bytes) };
        if self.heap.allowance() != allowance {
            self.set_hook();
        }
        block.unwrap_or_else(|| self.run_out_of_memory())
    }

    fn steps_per_instruction(&self) -> usize {
        self.heap.allowance() / HEAP_BYTES_PER_STEP
    }

    fn set_hook(&self) {
        let instructions = match self.has_coroutines.get() {
            true => INSTRUCTIONS_PER_HOOK_WITH_COROUTINES,
            false => STEPS_PER_READING / self.steps_per_instruction(),
        };
        let events = ffi::LUA_MASKCOUNT | ffi::LUA_MASKCALL;
        // SAFETY: Lua allows this at any moment, and a new state fits in the first allowance.
        unsafe { ffi::lua_sethook(self.state.get(), Some(hook), events, instructions as c_int) };
    }
}

unsafe extern "C-unwind" fn hook(state: *mut lua_State, debug: *mut ffi::lua_Debug) {
    // SAFETY: Lua passes the running thread and a description of the event.
    let (context, instructions) = unsafe {
        let instructions = match (*debug).event {
            ffi::LUA_HOOKCOUNT => ffi::lua_gethookcount(state) as usize,
            _ => INSTRUCTIONS_PER_CALL,
        };
        (Context::of(state), instructions)
    };
    Meter(context).spend(instructions * context.steps_per_instruction() + 1);
}

unsafe extern "C" fn allocate(
    context: *mut c_void,
    block: *mut c_void,
    _old_bytes: usize,
    bytes: usize,
) -> *mut c_void {
    // SAFETY: Lua passes the context given to `lua_newstate`, and only blocks that it got here.
    unsafe {
        let context = &*context.cast::<Context>();
        if bytes == 0 {
            context.heap.free(block.cast());
            return ptr::null_mut();
        }
        context.resize(block.cast(), bytes).cast()
    }
}
