#include "rpc/call.h"

#include <algorithm>

#include "interop/decode.h"

namespace tensorfeed {
namespace {

// A larger frame counts whole until it has gone, so that its sender does not hold two.
constexpr size_t kMaxOverlappedBytes = size_t{16} << 20;
// A small chunk, such as a frame's header, goes out with the one after it, if the two fit in one write of gRPC's.
constexpr size_t kMaxHeldBackBytes = (kMaxChunkBytes - kChunkBytes) / 2;

// gRPC may hold a slice after the write has completed, so the slice keeps its own share of the memory.
grpc::Slice Borrow(const Buffer& buffer) {
  auto share = std::make_unique<Buffer>(buffer);
  return {buffer.data(), buffer.size, [](void* held) { std::unique_ptr<Buffer>(static_cast<Buffer*>(held)).reset(); },
          share.release()};
}

grpc::ByteBuffer ToByteBuffer(const EncodedChunk& chunk) {
  std::vector<grpc::Slice> slices;
  slices.reserve(chunk.parts.size() + 1);
  slices.emplace_back(chunk.prefix.data(), chunk.prefix.size());
  for (const Buffer& part : chunk.parts) slices.push_back(Borrow(part));
  return {slices.data(), slices.size()};
}

std::optional<Message> Decode(grpc::ByteBuffer& bytes, Incoming incoming, FrameDecoder& decoder) {
  std::vector<grpc::Slice> slices;
  if (!bytes.Dump(&slices).ok()) throw Error(Code::kDataLoss, "A message could not be read");
  if (incoming == Incoming::kMessages) {
    Buffer whole = BufferPool::Global().Allocate(bytes.Length());
    uint8_t* next = whole.data();
    for (const grpc::Slice& slice : slices) next = std::copy_n(slice.begin(), slice.size(), next);
    return whole;
  }
  std::vector<Span> fragments;
  fragments.reserve(slices.size());
  for (const grpc::Slice& slice : slices) fragments.push_back({slice.begin(), slice.size()});
  if (incoming == Incoming::kTensors) return interop::DecodeResponse(fragments);
  std::optional<Value> value = decoder.Consume(std::move(fragments));
  return value ? std::optional<Message>(std::move(*value)) : std::nullopt;
}

size_t BytesOf(const Message& message) {
  const auto* bytes = std::get_if<Buffer>(&message);
  return bytes != nullptr ? sizeof(Message) + bytes->size : BytesOf(std::get<Value>(message));
}

}  // namespace

void Call::LimitFrames(uint64_t max_bytes, std::string advice) {
  const std::lock_guard lock(mutex_);
  if (!incoming_ && !reading_) decoder_.Limit(max_bytes, std::move(advice));
}

void Call::Listen(Incoming incoming, size_t window_bytes) {
  const std::lock_guard lock(mutex_);
  if (!incoming_) incoming_ = incoming;
  window_bytes_ = window_bytes;
  Advance();
}

Call::Received Call::Receive() {
  const std::lock_guard lock(mutex_);
  if (inbox_.empty()) return {std::nullopt, incoming_ended_};
  Received received{std::move(inbox_.front().first), false};
  inbox_bytes_ -= inbox_.front().second;
  inbox_.pop_front();
  Advance();
  return received;
}

bool Call::Send(Message message, std::optional<Codec> codec) {
  if (auto* bytes = std::get_if<Buffer>(&message)) return SendPieces({std::move(*bytes)});
  Placer place;
  if (arena_writer_ && codec.value_or(Codec::kNone) == Codec::kNone && !status() && arena_writer_->HasRoom()) {
    place = [this](Span bytes) { return arena_writer_->Place(bytes); };
  }
  Outgoing outgoing{{}, codec, sizeof(Outgoing)};
  outgoing.bytes += outgoing.content.emplace<FrameEncoder>(std::get<Value>(message), place).bytes();
  return Enqueue(std::move(outgoing));
}

bool Call::SendPieces(std::vector<Buffer> pieces) {
  size_t bytes = sizeof(Message);
  for (const Buffer& piece : pieces) bytes += piece.size;
  return Enqueue({std::move(pieces), Codec::kNone, bytes});
}

bool Call::Enqueue(Outgoing outgoing) {
  const std::lock_guard lock(mutex_);
  if (writes_ended_ || finish_) return false;
  outbox_bytes_ += outgoing.bytes;
  outbox_.push_back(std::move(outgoing));
  Advance();
  return outbox_bytes_ < kWritableBelowBytes;
}

void Call::Finish(Status status) {
  const std::lock_guard lock(mutex_);
  FinishLocked(std::move(status));
  Advance();
}

void Call::FinishLocked(Status status) {
  if (!finish_) finish_ = std::move(status);
}

void Call::Cancel() {
  const std::lock_guard lock(mutex_);
  if (!status_) TryCancel();
  discarding_ = true;
  inbox_.clear();
  inbox_bytes_ = 0;
  End({Code::kCancelled, "The call was cancelled"});
  Advance();
}

void Call::Watch(Event event, std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  if (Happened(event)) return callback();
  watchers_.emplace_back(event, std::move(callback));
}

std::optional<Status> Call::status() {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Call::Start(const std::function<void(void*)>& operation, EventQueue::Completion completion) {
  StartUnlocked(operation, [this, completion = std::move(completion)](bool ok) {
    const std::lock_guard lock(mutex_);
    completion(ok);
    Advance();
  });
}

void Call::StartUnlocked(const std::function<void(void*)>& operation, EventQueue::Completion completion) {
  const bool started = events_->Start(
      operation, [self = shared_from_this(), completion = std::move(completion)](bool ok) { completion(ok); });
  if (!started) End({Code::kUnavailable, "The server has stopped"});
}

void Call::Begin(std::shared_ptr<Link> link) { link_ = std::move(link); }

void Call::End(Status status) {
  if (!status_) status_ = std::move(status);
  incoming_ended_ = true;
  DropOutbox();
}

void Call::DropOutbox() {
  writes_ended_ = true;
  if (!writing_) outbox_.clear();
  outbox_bytes_ = 0;
}

void Call::Fail(const std::exception& failure) {
  discarding_ = true;
  OnFailure({CodeOf(failure), failure.what()});
}

bool Call::Happened(Event event) const {
  switch (event) {
    case Event::kReadable:
      return !inbox_.empty() || incoming_ended_;
    case Event::kWritable:
      return outbox_bytes_ < kWritableBelowBytes;
    case Event::kAnswered:
      return answered_ || status_;
    case Event::kDone:
      break;
  }
  return status_.has_value();
}

// Every change of state ends here, which starts whatever has become possible.
void Call::Advance() {
  if (link_) {
    ReadNext();
    WriteNext();
  }
  const auto fired =
      std::partition(watchers_.begin(), watchers_.end(), [this](const auto& entry) { return !Happened(entry.first); });
  std::for_each(fired, watchers_.end(), [](const auto& entry) { entry.second(); });
  watchers_.erase(fired, watchers_.end());
}

void Call::ReadNext() {
  const bool wanted = discarding_ || (incoming_ && (inbox_.empty() || inbox_bytes_ < window_bytes_));
  if (reading_ || reads_ended_ || !wanted) return;
  reading_ = true;
  StartUnlocked([this](void* tag) { StartRead(&read_buffer_, tag); }, [this](bool ok) { OnRead(ok); });
}

void Call::OnRead(bool ok) {
  std::unique_lock lock(mutex_);
  if (!ok) {
    reads_ended_ = true;
    OnReadsEnded();
  } else if (!discarding_ && incoming_) {
    const Incoming incoming = *incoming_;
    lock.unlock();
    try {
      std::optional<Message> message = Decode(read_buffer_, incoming, decoder_);
      const size_t bytes = message ? BytesOf(*message) : 0;
      lock.lock();
      if (message && !discarding_) {
        inbox_.emplace_back(std::move(*message), bytes);
        inbox_bytes_ += bytes;
      }
    } catch (const std::exception& failure) {
      if (!lock.owns_lock()) lock.lock();
      Fail(failure);
    }
  }
  read_buffer_.Clear();
  reading_ = false;
  Advance();
}

void Call::WriteNext() {
  if (writing_ || writes_ended_ || (outbox_.empty() && !finish_)) return;
  if (outbox_.empty()) {
    writes_ended_ = true;
    Start([this](void* tag) { StartFinish(*finish_, tag); }, [](bool /*ok*/) {});
    return;
  }
  writing_ = true;
  if (const auto* pieces = std::get_if<std::vector<Buffer>>(&outbox_.front().content)) {
    std::vector<grpc::Slice> slices(pieces->size());
    std::transform(pieces->begin(), pieces->end(), slices.begin(), Borrow);
    Write({slices.data(), slices.size()}, true);
  } else {
    // An alarm that is already due moves the work from the caller's thread to the queue's.
    StartUnlocked([this](void* tag) { encode_alarm_.Set(events_->queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC), tag); },
                  [this](bool /*ok*/) { EncodeAndWrite(); });
  }
}

void Call::EncodeAndWrite() {
  std::unique_lock lock(mutex_);
  Outgoing& outgoing = outbox_.front();
  lock.unlock();
  try {
    auto& encoder = std::get<FrameEncoder>(outgoing.content);
    const EncodedChunk chunk = encoder.Next([&](Span sample) {
      return outgoing.codec ? *outgoing.codec : link_->codec.Choose(sample, link_->meter.BytesPerSecond());
    });
    const grpc::ByteBuffer message = ToByteBuffer(chunk);
    lock.lock();
    if (!writes_ended_) {
      // The sender can then queue its next frame before the link falls idle.
      if (encoder.bytes() <= kMaxOverlappedBytes && !encoder.done()) {
        outgoing.bytes -= chunk.raw_bytes;
        outbox_bytes_ -= chunk.raw_bytes;
      }
      Write(message, encoder.done());
      return Advance();
    }
  } catch (const std::exception& failure) {
    if (!lock.owns_lock()) lock.lock();
    Fail(failure);
  }
  writing_ = false;
  outbox_.clear();
  outbox_bytes_ = 0;
  Advance();
}

void Call::Write(const grpc::ByteBuffer& message, bool last_of_message) {
  grpc::WriteOptions options;
  // A server's first write also carries the call's headers, and would not complete while it is held.
  if (std::exchange(has_written_, true) && !last_of_message && message.Length() <= kMaxHeldBackBytes) {
    options.set_buffer_hint();
  }
  StartUnlocked([&](void* tag) { StartWrite(message, options, tag); },
                [this, last_of_message, bytes = message.Length(), started = SteadySeconds()](bool ok) {
                  if (ok) link_->meter.Wrote(bytes, started, SteadySeconds());
                  if (ok && !last_of_message) return EncodeAndWrite();
                  const std::lock_guard lock(mutex_);
                  writing_ = false;
                  if (!ok || writes_ended_) {
                    DropOutbox();
                  } else {
                    outbox_bytes_ -= outbox_.front().bytes;
                    outbox_.pop_front();
                  }
                  Advance();
                });
}

}  // namespace tensorfeed
