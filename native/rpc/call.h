#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/impl/call_op_set.h>
#include <grpcpp/support/byte_buffer.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "arena/writer.h"
#include "common/error.h"
#include "element/frame_decoder.h"
#include "element/frame_encoder.h"
#include "rpc/event_queue.h"
#include "rpc/link.h"

namespace tensorfeed {

struct Status {
  Code code = Code::kOk;
  std::string message;
};

// One gRPC message as it is, or a value that travels as a frame of any number of them.
using Message = std::variant<Buffer, Value>;

// kTensors: each message is TensorFlow's GetElementResponse, and arrives as the value that interop/decode.h describes.
enum class Incoming { kMessages, kFrames, kTensors };

enum class Event {
  kReadable,  // Receive has a message, or there will be no more.
  kWritable,  // Little is left to send, or the call is over.
  kDone,
  kAnswered,  // On a call for tensors, the reply has begun to arrive. On any call, it is over.
};

// Either end of a streaming call. Any thread may use it, and nothing blocks.
class Call : public std::enable_shared_from_this<Call> {
 public:
  // A sender that waits for kWritable between messages keeps no more than this queued, plus one message.
  static constexpr size_t kWritableBelowBytes = size_t{2} << 20;

  struct Received {
    std::optional<Message> message;
    bool ended = false;
  };

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  // Refuses a larger frame at its first chunk, with `advice`. It has no effect once reading has begun.
  void LimitFrames(uint64_t max_bytes, std::string advice);

  // Starts reading ahead. Reading pauses while `window_bytes` or more wait to be received, which stops the sender.
  void Listen(Incoming incoming, size_t window_bytes);
  Received Receive();

  // Without a codec, each chunk gets the one that pays. Arrays that need none may go through the caller's arena.
  // Gives whether the call is still writable.
  bool Send(Message message, std::optional<Codec> codec = Codec::kNone);

  // One gRPC message, whose pieces are not copied.
  bool SendPieces(std::vector<Buffer> pieces);

  // Ends this side once all is sent. A client's status is ignored.
  void Finish(Status status);

  // Ends both sides now, and drops what is queued.
  void Cancel();

  // Calls back once, on any thread and perhaps at once, with the call locked: it must not use the call.
  void Watch(Event event, std::function<void()> callback);

  // How the call ended, once it has.
  std::optional<Status> status();

 protected:
  explicit Call(std::shared_ptr<EventQueue> events) : events_(std::move(events)) {}

  // The hooks run with the call locked.
  virtual void StartRead(grpc::ByteBuffer* message, void* tag) = 0;
  virtual void StartWrite(const grpc::ByteBuffer& message, grpc::WriteOptions options, void* tag) = 0;
  virtual void StartFinish(const Status& status, void* tag) = 0;
  virtual void TryCancel() = 0;
  virtual void OnReadsEnded() = 0;
  virtual void OnFailure(const Status& status) = 0;

  // Starts an operation. Its completion runs with the call locked, and keeps the call alive until then.
  void Start(const std::function<void(void*)>& operation, EventQueue::Completion completion);
  void Begin(std::shared_ptr<Link> link);
  // These two come before the call begins.
  void FetchWith(Fetcher fetch) { decoder_.FetchWith(std::move(fetch)); }
  void WriteTo(arena::Offer offer) { arena_writer_.emplace(std::move(offer)); }
  void MarkAnswered() { answered_ = true; }
  void EndIncoming() { incoming_ended_ = true; }
  void End(Status status);
  void FinishLocked(Status status);
  void Advance();
  bool cut_in_frame() const { return decoder_.in_frame(); }

  std::mutex mutex_;

 private:
  struct Outgoing {
    std::variant<std::vector<Buffer>, FrameEncoder> content;
    std::optional<Codec> codec;
    size_t bytes;
  };

  bool Enqueue(Outgoing outgoing);
  void StartUnlocked(const std::function<void(void*)>& operation, EventQueue::Completion completion);
  bool Happened(Event event) const;
  void ReadNext();
  void OnRead(bool ok);
  void WriteNext();
  void EncodeAndWrite();
  void Write(const grpc::ByteBuffer& message, bool last_of_message);
  void DropOutbox();
  void Fail(const std::exception& failure);

  std::shared_ptr<EventQueue> events_;
  std::shared_ptr<Link> link_;  // Set once the call has begun.
  std::vector<std::pair<Event, std::function<void()>>> watchers_;
  std::optional<Status> status_;
  bool discarding_ = false;
  bool answered_ = false;

  std::optional<Incoming> incoming_;
  size_t window_bytes_ = 0;
  std::deque<std::pair<Message, size_t>> inbox_;
  size_t inbox_bytes_ = 0;
  bool reading_ = false;  // While set, the read's completion alone uses the next two.
  grpc::ByteBuffer read_buffer_;
  FrameDecoder decoder_;
  bool reads_ended_ = false;
  bool incoming_ended_ = false;

  std::optional<arena::Writer> arena_writer_;
  std::deque<Outgoing> outbox_;
  size_t outbox_bytes_ = 0;
  bool writing_ = false;  // While set, the front of the outbox stays, and the writer alone uses it.
  bool has_written_ = false;
  bool writes_ended_ = false;
  std::optional<Status> finish_;
  grpc::Alarm encode_alarm_;
};

}  // namespace tensorfeed
