#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/parts.h"
#include "addon/values.h"
#include "kernels/example.h"
#include "kernels/gather.h"
#include "kernels/image_transform.h"
#include "kernels/transpose.h"
#include "kernels/value_chain.h"

// src/native/kernel-types.ts describes the arguments.
namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

uint8_t* OutputOf(Napi::Value typed_array, size_t bytes) {
  const Span span = SpanOf(typed_array);
  if (span.size != bytes) throw Error(Code::kInvalidArgument, "A kernel's output has the wrong size");
  return const_cast<uint8_t*>(span.data);
}

size_t SizeOf(Napi::Value value) { return static_cast<size_t>(IntegerOf(value)); }
double DoubleOf(Napi::Value value) { return value.As<Napi::Number>().DoubleValue(); }

template <typename T>
Napi::Float64Array ToFloat64Array(Napi::Env env, const std::vector<T>& numbers) {
  auto array = Napi::Float64Array::New(env, numbers.size());
  std::copy(numbers.begin(), numbers.end(), array.Data());
  return array;
}

// Calls `work(at)` for each of `count` items. One that throws is listed, and does not stop the others.
template <typename Work>
Napi::Array FailuresOf(Napi::Env env, size_t count, const Work& work) {
  auto failures = Napi::Array::New(env);
  for (size_t at = 0; at < count; ++at) {
    try {
      work(at);
    } catch (const Error& error) {
      auto failure = Napi::Object::New(env);
      failure.Set("at", at);
      failure.Set("status", static_cast<int>(error.code()));
      failure.Set("message", error.what());
      failures.Set(failures.Length(), failure);
    }
  }
  return failures;
}

ValueStep ValueStepOf(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  ValueStep step;
  step.to = DTypeOf(given.Get("to"));
  if (const Napi::Value factor = given.Get("factor"); factor.IsNumber()) {
    step.affine = Affine{DoubleOf(factor), DoubleOf(given.Get("offset"))};
  } else if (const Napi::Value mean = given.Get("mean"); mean.IsArray()) {
    step.mean = VectorOf(mean, DoubleOf);
    step.deviation = VectorOf(given.Get("std"), DoubleOf);
  }
  return step;
}

Napi::Value Gather(const CallbackInfo& info) {
  const size_t row_bytes = SizeOf(info[1]);
  const Span positions = SpanOf(info[2]);
  const size_t count = positions.size / sizeof(double);
  GatherRows(SpanOf(info[0]), row_bytes, reinterpret_cast<const double*>(positions.data), count,
             OutputOf(info[3], count * row_bytes));
  return {};
}

Napi::Value GatherRangesInto(const CallbackInfo& info) {
  const Span starts = SpanOf(info[1]);
  const Span ends = SpanOf(info[2]);
  if (starts.size != ends.size) throw Error(Code::kInvalidArgument, "Each range to gather needs a start and an end");
  const size_t out_size = SpanOf(info[3]).size;
  GatherRanges(SpanOf(info[0]), reinterpret_cast<const double*>(starts.data),
               reinterpret_cast<const double*>(ends.data), starts.size / sizeof(double), OutputOf(info[3], out_size),
               out_size);
  return {};
}

Napi::Value ConvertValues(const CallbackInfo& info) {
  ValueChain chain(DTypeOf(info[1]), VectorOf(info[3], ValueStepOf), SizeOf(info[2]));
  const Span in = SpanOf(info[0]);
  const size_t count = in.size / InfoOf(chain.from()).width;
  chain.Run(in.data, OutputOf(info[4], count * InfoOf(chain.to()).width), count);
  return {};
}

Napi::Value TransposeValues(const CallbackInfo& info) {
  const Span in = SpanOf(info[0]);
  Transpose(in, SizeOf(info[1]), VectorOf(info[2], SizeOf), VectorOf(info[3], SizeOf), OutputOf(info[4], in.size));
  return {};
}

DecodeOptions DecodeOptionsOf(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  const Napi::Value palette = given.Get("palette");
  return {SizeOf(given.Get("channels")), DTypeOf(given.Get("dtype")), given.Get("autoOrient").ToBoolean(),
          SizeOf(given.Get("maxPixels")), palette.IsString() && StringOf(palette) == "indices"};
}

Napi::Value MeasureImages(const CallbackInfo& info) {
  const DecodeOptions options = DecodeOptionsOf(info[1]);
  const std::vector<Span> files = VectorOf(info[0], SpanOf);
  auto* shapes = reinterpret_cast<double*>(OutputOf(info[2], 3 * files.size() * sizeof(double)));
  return FailuresOf(info.Env(), files.size(), [&](size_t at) {
    const ImageFile file(files[at], options);
    shapes[3 * at] = static_cast<double>(file.height());
    shapes[3 * at + 1] = static_cast<double>(file.width());
    shapes[3 * at + 2] = static_cast<double>(file.channels());
  });
}

// The numbers that JavaScript gives for each image.
struct ImageJob {
  struct Axis {
    std::array<int32_t, 7> numbers;

    AxisPlan plan() const {
      return {{numbers[0], numbers[1], numbers[2] != 0}, numbers[3], {numbers[4], numbers[5], numbers[6] != 0}};
    }
  };

  int32_t height;
  int32_t width;
  int32_t channels;
  Axis rows;
  Axis columns;
};

Pixels PixelsOf(Span values, const ImageJob& job, DType dtype) {
  const auto channels = static_cast<size_t>(job.channels);
  const size_t stride = job.width * channels * InfoOf(dtype).width;
  if (std::min({job.height, job.width, job.channels}) < 1 || stride == 0 || values.size % stride != 0 ||
      values.size / stride != static_cast<size_t>(job.height)) {
    throw Error(Code::kInvalidArgument, "An image's data does not fill its shape");
  }
  return {values.data, job.height, job.width, channels, dtype, stride, {}};
}

Napi::Value TransformImages(const CallbackInfo& info) {
  const auto recipe = info[0].As<Napi::Object>();
  const Napi::Value from = recipe.Get("from");
  const std::optional<DecodeOptions> decode = from.IsString() ? std::nullopt : std::optional(DecodeOptionsOf(from));
  const DType dtype = decode ? decode->dtype : DTypeOf(from);
  const size_t filter = SizeOf(recipe.Get("filter"));
  if (filter > static_cast<size_t>(Filter::kAntialiasBytes)) throw Error(Code::kInvalidArgument, "Unknown filter");
  ImageTransform transform(static_cast<Filter>(filter), VectorOf(recipe.Get("steps"), ValueStepOf));

  const std::vector<Span> inputs = VectorOf(info[1], SpanOf);
  const std::vector<Span> outputs = VectorOf(info[3], SpanOf);
  const auto* jobs = reinterpret_cast<const ImageJob*>(OutputOf(info[2], inputs.size() * sizeof(ImageJob)));
  return FailuresOf(info.Env(), inputs.size(), [&](size_t at) {
    const ImagePlan plan{jobs[at].rows.plan(), jobs[at].columns.plan()};
    const Span out = outputs.at(at);
    if (decode) {
      ImageFile file(inputs[at], *decode);
      transform.Run(file, plan, const_cast<uint8_t*>(out.data), out.size);
    } else {
      transform.Run(PixelsOf(inputs[at], jobs[at], dtype), plan, const_cast<uint8_t*>(out.data), out.size);
    }
  });
}

FeatureSpec FeatureSpecOf(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  return {StringOf(given.Get("key")), DTypeOf(given.Get("dtype")),       given.Get("sequence").ToBoolean(),
          SizeOf(given.Get("count")), given.Get("variable").ToBoolean(), given.Get("required").ToBoolean()};
}

Napi::Object ToParsedFeature(Napi::Env env, const FeatureSpec& spec, const FeatureColumn& column) {
  std::vector<size_t> ends;
  size_t size = 0;
  for (const Span blob : column.blobs) ends.push_back(size += blob.size);
  const Buffer values = size > 0 ? BufferPool::Global().Allocate(size) : column.numbers.contents();
  uint8_t* next = values.data();
  for (const Span blob : column.blobs) next = std::copy_n(blob.data, blob.size, next);

  auto feature = Napi::Object::New(env);
  feature.Set("key", spec.key);
  feature.Set("dtype", std::string(InfoOf(spec.dtype).name));
  feature.Set("sequence", spec.sequence);
  feature.Set("values", ToArrayBuffer(env, values));
  feature.Set("lengths", ToFloat64Array(env, column.lengths));
  if (InfoOf(spec.dtype).width == 0) feature.Set("ends", ToFloat64Array(env, ends));
  if (spec.sequence) feature.Set("stepLengths", ToFloat64Array(env, column.step_lengths));
  return feature;
}

std::vector<Span> RecordsOf(Napi::Value value) {
  if (value.IsArray()) return VectorOf(value, SpanOf);
  const auto packed = value.As<Napi::Object>();
  return PartsOf(packed.Get("bytes"), packed.Get("starts"), packed.Get("ends"));
}

Napi::Value ParseExamples(const CallbackInfo& info) {
  const Napi::Env env = info.Env();
  const std::vector<Span> records = RecordsOf(info[0]);
  const std::vector<FeatureSpec> specs =
      info[1].IsArray() ? VectorOf(info[1], FeatureSpecOf) : StoredFeatures(records.at(0));
  ExampleParser parser(specs);
  parser.Reserve(records.size());
  auto result = Napi::Object::New(env);
  result.Set("failures", FailuresOf(env, records.size(), [&](size_t at) { parser.Add(records[at]); }));
  auto features = Napi::Array::New(env);
  for (uint32_t at = 0; at < specs.size(); ++at) {
    features.Set(at, ToParsedFeature(env, specs[at], parser.columns()[at]));
  }
  result.Set("features", features);
  return result;
}

}  // namespace

void ExportKernels(Napi::Object exports) {
  Export(exports, "gather", Gather);
  Export(exports, "gatherRanges", GatherRangesInto);
  Export(exports, "convert", ConvertValues);
  Export(exports, "transpose", TransposeValues);
  Export(exports, "measureImages", MeasureImages);
  Export(exports, "transformImages", TransformImages);
  Export(exports, "parseExamples", ParseExamples);
}

}  // namespace tensorfeed::addon
