//! A client of both servers, which sends them the same commands and compares the replies.

use std::io::Write;
use std::net::SocketAddr;

use super::command::Command;
use super::judge;
use crate::redis::client::{Client, Value, encode};

pub struct Mismatch {
    pub command: Command,
    pub why: String,
}

pub type Verdict<T = ()> = Result<T, Mismatch>;

pub struct Pair {
    drumlin: Client,
    redis: Client,
    pub is_7_0: bool,
    /// The commands whose replies EXEC will give.
    queued: Vec<Command>,
}

impl Mismatch {
    pub fn unless(is_right: bool, command: &Command, why: impl FnOnce() -> String) -> Verdict {
        if is_right { Ok(()) } else { Err(Self { command: command.clone(), why: why() }) }
    }

    pub fn unless_equal(command: &Command, ours: &Value, theirs: &Value) -> Verdict {
        Self::unless(ours == theirs, command, || {
            let difference = ours.first_difference(theirs);
            format!(
                "Drumlin: {}\nRedis:   {}\nfirst at {difference}",
                ours.summary(),
                theirs.summary()
            )
        })
    }
}

impl Pair {
    pub fn open(drumlin: SocketAddr, redis: SocketAddr, is_7_0: bool) -> Self {
        let [drumlin, redis] = [drumlin, redis].map(Client::connect);
        Self { drumlin, redis, is_7_0, queued: Vec::new() }
    }

    pub fn ask_drumlin(&mut self, command: &Command) -> Verdict<Value> {
        Ok(self.pipeline_to_drumlin(std::slice::from_ref(command))?.remove(0))
    }

    pub fn ask_redis(&mut self, command: &Command) -> Value {
        exchange(&mut self.redis, std::slice::from_ref(command)).unwrap().remove(0)
    }

    fn pipeline_to_drumlin(&mut self, commands: &[Command]) -> Verdict<Vec<Value>> {
        exchange(&mut self.drumlin, commands).ok_or_else(|| Mismatch {
            command: commands[0].clone(),
            why: format!(
                "Drumlin hung up during the pipeline of {} that this starts",
                commands.len()
            ),
        })
    }

    /// Sends `commands` to each as one pipeline. Returns Redis's replies.
    pub fn compare(&mut self, commands: &[Command]) -> Verdict<Vec<Value>> {
        let mut ours = self.pipeline_to_drumlin(commands)?;
        let mut theirs = exchange(&mut self.redis, commands).unwrap();
        for (command, (ours, theirs)) in commands.iter().zip(ours.iter_mut().zip(&mut theirs)) {
            if matches!(theirs, Value::Simple(text) if text == "QUEUED") {
                self.queued.push(command.clone());
            } else if ["EXEC", "DISCARD"].contains(&command.name()) {
                let replies = ours.parts_mut().iter_mut().zip(theirs.parts_mut());
                for (command, (ours, theirs)) in
                    std::mem::take(&mut self.queued).iter().zip(replies)
                {
                    self.judge(command, ours, theirs)?;
                }
            }
            self.judge(command, ours, theirs)?;
        }
        Ok(theirs)
    }

    pub fn judge(&self, command: &Command, ours: &mut Value, theirs: &mut Value) -> Verdict {
        judge::reconcile(command, ours, theirs);
        if self.is_7_0 {
            judge::reconcile_with_7_0(command, ours, theirs);
        }
        Mismatch::unless_equal(command, ours, theirs)
    }
}

/// Sends `commands` as one pipeline. Gives nothing if the server hangs up.
fn exchange(client: &mut Client, commands: &[Command]) -> Option<Vec<Value>> {
    let requests = Vec::from_iter(commands.iter().map(|command| encode(&command.0))).concat();
    let mut writer = client.stream().try_clone().unwrap();
    // A server may stop reading until its first replies have been taken.
    std::thread::scope(|scope| {
        scope.spawn(|| writer.write_all(&requests));
        commands.iter().map(|_| client.try_read()).collect()
    })
}
