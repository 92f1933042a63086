//! SORT and SORT_RO. Elements flow in batches from the source, through a ranking if they are to
//! be sorted, and on to the reply or the destination.

mod elements;
mod options;
mod pattern;
mod ranking;

use super::{Call, Command, Flags, Keys, command, key};
use crate::redis::Result;
use crate::redis::notify::Class;
use crate::redis::value::{List, Order};
use elements::{Collection, Elements};
use options::Options;
use pattern::Lookups;

pub const COMMANDS: &[Command] = &[
    command!("sort", -2, WRITE | DENYOOM, Keys::Sort, sort),
    command!("sort_ro", -2, READONLY, Keys::ONE, sort),
];

async fn sort(call: &mut Call<'_>) -> Result<()> {
    let db = call.db();
    let mut options = Options::parse(&call.args[2..], call.command.has(Flags::WRITE))?;
    let mut lookups = Lookups::new(db);
    if let Some(destination) = options.destination {
        lookups.preserve(destination).await?;
    }
    // The keys that are looked up from here on count as hits and misses.
    call.keyspace.enter(true, false);
    let collection = Collection::open(db, call.args[1]).await?;
    if matches!(collection, Collection::Set(_)) && !options.sorts {
        // A set has no order of its own, and Redis gives one to what is stored or scripted.
        if options.destination.is_some() || call.is_scripted() {
            (options.sorts, options.is_alphabetic, options.by) = (true, true, None);
        } else {
            options.order = Order::Forward;
        }
    }
    let window = options.window(collection.len());
    let count = (window.end - window.start) * options.gets.len() as u64;
    let mut elements = if options.sorts {
        Elements::Ranked(
            ranking::rank(call.keyspace, collection, &options, &lookups, window).await?,
        )
    } else {
        Elements::Stored { collection, window, order: options.order }
    };

    let Some(destination) = options.destination else {
        call.reply.array(count);
        return lookups
            .visit_all(call.keyspace, &mut elements, &options.gets, async |_, value| {
                call.reply.optional(value);
                call.reply.check_size()
            })
            .await;
    };
    call.reply.integer(count);
    if count == 0 {
        return key::delete(db, destination).await.map(drop);
    }
    let list = db.create::<List>(destination).await?;
    lookups
        .visit_all(call.keyspace, &mut elements, &options.gets, async |_, value| {
            list.insert(list.len(), value.unwrap_or_default()).await
        })
        .await?;
    db.notify(Class::LIST, "sortstore", destination);
    Ok(())
}
