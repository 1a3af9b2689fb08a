//! The GPU child's side: one context, which answers before and after each launch so that the parent can time it alone.

use std::io;

use serde::{Deserialize, Serialize};
use warpdiff_cuda::{Gpu, GpuFailure, GpuFailureKind, GpuRequest, Image};
use warpdiff_repro::Bytes;
use warpdiff_sandbox::Channel;

pub(super) const KIND: &str = "gpu";
pub(super) const CARDS_KIND: &str = "cards";

/// The first message is the card's ordinal; these follow. Each is answered with a `Result<_, GpuFailure>`.
#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    /// Loads the JIT, which otherwise delays the first PTX.
    WarmUp,
    /// Buffers whose index is in `unchanged` are sent empty, and keep their contents from the request before.
    Begin {
        request: Box<GpuRequest>,
        unchanged: Vec<usize>,
    },
    Load(Image),
    /// Answered up to three times, until one is a failure: once prepared, once launched, and with the buffers.
    Repeat,
}

/// The buffers after one repeat.
#[derive(Serialize, Deserialize)]
pub(super) enum Collected {
    /// `None` for a buffer that still has its initial contents.
    New(Vec<Option<Bytes>>),
    /// The same as the request's distinct result with this index.
    Again(usize),
}

pub(super) fn serve_cards(mut channel: Channel) -> io::Result<()> {
    channel.send(&warpdiff_cuda::cards())
}

pub(super) fn serve(mut channel: Channel) -> io::Result<()> {
    let Some(ordinal) = channel.receive()? else { return Ok(()) };
    let mut gpu = Gpu::open(ordinal);
    let mut current: Option<Box<GpuRequest>> = None;
    let (mut results, mut repeats, mut next) = (Vec::new(), 0, None);
    while let Some(step) = channel.receive()? {
        let prepared = next.take();
        match (step, &mut gpu, &current) {
            (_, Err(failure), _) => channel.send(&Err::<(), _>(failure))?,
            (Step::WarmUp, Ok(gpu), _) => channel.send(&gpu.warm_up())?,
            (Step::Load(image), Ok(gpu), _) => channel.send(&gpu.load(&image))?,
            (Step::Begin { mut request, unchanged }, ..) => {
                let before = current.iter().flat_map(|before| &before.invocation.buffers);
                for (index, (buffer, before)) in request.invocation.buffers.iter_mut().zip(before).enumerate() {
                    if unchanged.contains(&index) {
                        buffer.contents = before.contents.clone();
                    }
                }
                (repeats, current) = (request.repeat, Some(request));
                results.clear();
                channel.send(&Ok::<_, GpuFailure>(()))?;
            }
            (_, _, None) => {
                channel.send(&Err::<(), _>(GpuFailure::new(GpuFailureKind::Internal, "no request was sent")))?
            }
            (Step::Repeat, Ok(gpu), Some(request)) => {
                let prepared = prepared.unwrap_or_else(|| gpu.prepare(request));
                if tell(&mut channel, prepared)? && tell(&mut channel, gpu.launch(request))? {
                    let buffers = gpu.collect(request);
                    let changed: Vec<bool> = buffers.iter().flatten().map(Option::is_some).collect();
                    repeats = repeats.saturating_sub(1);
                    // The next is prepared while the parent reads this one.
                    if tell(&mut channel, buffers.map(|buffers| classify(buffers, &mut results)))? && repeats > 0 {
                        next = Some(gpu.prepare_again(request, &changed));
                    }
                }
            }
        }
    }
    Ok(())
}

/// Answers whether it was a success.
fn tell(channel: &mut Channel, result: Result<impl Serialize, GpuFailure>) -> io::Result<bool> {
    channel.send(&result).map(|()| result.is_ok())
}

fn classify(buffers: Vec<Option<Bytes>>, results: &mut Vec<Vec<Option<Bytes>>>) -> Collected {
    results.iter().position(|earlier| *earlier == buffers).map(Collected::Again).unwrap_or_else(|| {
        results.push(buffers.clone());
        Collected::New(buffers)
    })
}
