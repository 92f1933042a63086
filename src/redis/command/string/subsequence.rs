//! The longest common subsequence of two strings, computed 64 cells at a time.
//!
//! The classic table has a row for each byte of the shorter string and a column for each byte of
//! the longer. Along a row, values rise by zero or one, so a bit a cell is enough, and a row
//! follows from the one above by a long addition.

/// How many bytes or words are handled between pauses.
const STEPS_PER_PAUSE: usize = 1 << 16;

/// Bytes that are adjacent in both strings and in the subsequence.
pub struct Run {
    /// In the first string and in the second.
    pub starts: [usize; 2],
    pub len: usize,
}

/// The runs of the subsequence that Redis picks, the last first. Calls `pause` now and then.
pub async fn longest(a: &[u8], b: &[u8], pause: impl AsyncFn()) -> Vec<Run> {
    let mut pacer = Pacer { steps: 0, pause };
    let is_swapped = a.len() > b.len();
    let (short, long) = if is_swapped { (b, a) } else { (a, b) };
    let table = Table::fill(short, long, &mut pacer).await;

    let mut runs = Vec::<Run>::new();
    let (mut row, mut column) = (short.len(), long.len());
    // The values at (row, column) and at (row - 1, column).
    let mut here = table.value(row, column);
    let mut above = table.value(row.saturating_sub(1), column);
    while here > 0 {
        let left = here - table.rise(row, column);
        let is_match = short[row - 1] == long[column - 1];
        // On a tie, the second string is the one that is shortened.
        let goes_up = above > left || (above == left && is_swapped);
        if is_match || !goes_up {
            above -= table.rise(row - 1, column);
            column -= 1;
        }
        if is_match || goes_up {
            row -= 1;
            here = above;
            above = table.value(row.saturating_sub(1), column);
            pacer.advance(column / 64).await;
        }
        if is_match {
            let starts = if is_swapped { [column, row] } else { [row, column] };
            match runs.last_mut() {
                Some(run) if run.starts == starts.map(|start| start + 1) => {
                    *run = Run { starts, len: run.len + 1 };
                }
                _ => runs.push(Run { starts, len: 1 }),
            }
        }
        pacer.advance(1).await;
    }
    runs
}

struct Pacer<F> {
    steps: usize,
    pause: F,
}

impl<F: AsyncFn()> Pacer<F> {
    async fn advance(&mut self, steps: usize) {
        self.steps += steps;
        if self.steps >= STEPS_PER_PAUSE {
            self.steps = 0;
            (self.pause)().await;
        }
    }
}

struct Table {
    /// A bit is set where a cell is greater than the one to its left. Column 0 has no bit.
    rises: Vec<u64>,
    words_per_row: usize,
}

impl Table {
    async fn fill(short: &[u8], long: &[u8], pacer: &mut Pacer<impl AsyncFn()>) -> Self {
        let words_per_row = long.len().div_ceil(64);
        // For each byte value in `short`, the columns that have it.
        let mut columns = vec![Vec::new(); 256];
        for &byte in short {
            columns[usize::from(byte)].resize(words_per_row, 0u64);
        }
        for (word, bytes) in long.chunks(64).enumerate() {
            for (bit, &byte) in bytes.iter().enumerate() {
                if let Some(bits) = columns[usize::from(byte)].get_mut(word) {
                    *bits |= 1 << bit;
                }
            }
            pacer.advance(bytes.len()).await;
        }

        let mut rises = vec![0u64; (short.len() + 1) * words_per_row];
        for (row, &byte) in short.iter().enumerate() {
            let (above, below) = rises[row * words_per_row..].split_at_mut(words_per_row);
            let mut carry = false;
            for ((above, below), matches) in
                above.iter().zip(below).zip(&columns[usize::from(byte)])
            {
                let level = !*above;
                let (sum, overflow) = level.carrying_add(level & matches, carry);
                *below = !(sum | (level & !matches));
                carry = overflow;
            }
            pacer.advance(words_per_row).await;
        }
        Self { rises, words_per_row }
    }

    /// How much a cell exceeds the one to its left.
    fn rise(&self, row: usize, column: usize) -> u32 {
        let bit = column - 1;
        (self.rises[row * self.words_per_row + bit / 64] >> (bit % 64)) as u32 & 1
    }

    fn value(&self, row: usize, column: usize) -> u32 {
        let (whole, rest) = self.rises[row * self.words_per_row..].split_at(column / 64);
        let partial = rest.first().map_or(0, |word| word & ((1 << (column % 64)) - 1));
        whole.iter().map(|word| word.count_ones()).sum::<u32>() + partial.count_ones()
    }
}
