#include "store/select_rows.h"

#include <cstring>
#include <utility>

#include "common/error.h"

namespace tensorfeed {
namespace {

void Require(bool condition) {
  if (!condition) throw Error(Code::kInvalidArgument, "A request names rows that a held chunk does not have");
}

size_t CountWithin(const std::vector<RowRange>& ranges, size_t rows) {
  size_t count = 0;
  for (const auto [start, length] : ranges) {
    Require(size_t{start} + length <= rows);
    count += length;
  }
  Require(count <= rows);
  return count;
}

template <typename T>
std::vector<T> SelectItems(const std::vector<T>& items, size_t per_row, const std::vector<RowRange>& ranges) {
  std::vector<T> selected;
  for (const auto [start, length] : ranges) {
    const T* first = items.data() + (start * per_row);
    selected.insert(selected.end(), first, first + (length * per_row));
  }
  return selected;
}

Array SelectArray(const Array& array, const std::vector<RowRange>& ranges, bool shares = false) {
  Require(!array.shape.empty() && array.shape[0] > 0);
  const size_t per_row = CountOf(array.shape) / array.shape[0];
  Array selected{array.dtype, array.shape, {}, {}};
  selected.shape[0] = CountWithin(ranges, array.shape[0]);
  if (array.dtype == DType::kString) {
    selected.strings = SelectItems(array.strings, per_row, ranges);
  } else if (array.dtype == DType::kBytes) {
    selected.buffers = SelectItems(array.buffers, per_row, ranges);
  } else if (const size_t row_bytes = per_row * InfoOf(array.dtype).width; shares) {
    selected.buffers.push_back(array.buffers[0].Slice(ranges[0].start * row_bytes, ranges[0].length * row_bytes));
  } else {
    selected.buffers.push_back(BufferPool::Global().Allocate(selected.shape[0] * row_bytes));
    uint8_t* out = selected.buffers[0].data();
    for (const auto [start, length] : ranges) {
      if (length * row_bytes == 0) continue;
      std::memcpy(out, array.buffers[0].data() + (start * row_bytes), length * row_bytes);
      out += length * row_bytes;
    }
  }
  return selected;
}

const Array& ArrayIn(const Record& record, size_t at, DType dtype) {
  const auto* array = at < record.items.size() ? std::get_if<Array>(&record.items[at].content) : nullptr;
  Require(array != nullptr && array->dtype == dtype && array->shape.size() == 1);
  return *array;
}

Record SelectPacked(const Record& packed, const std::vector<RowRange>& ranges) {
  const Buffer& bytes = ArrayIn(packed, 0, DType::kUint8).buffers[0];
  Array start_array = SelectArray(ArrayIn(packed, 1, DType::kFloat64), ranges);
  Array end_array = SelectArray(ArrayIn(packed, 2, DType::kFloat64), ranges);
  auto* starts = reinterpret_cast<double*>(start_array.buffers[0].data());
  auto* ends = reinterpret_cast<double*>(end_array.buffers[0].data());
  const size_t count = start_array.shape[0];

  size_t total = 0;
  bool rising = true;
  for (size_t row = 0; row < count; ++row) {
    Require(starts[row] >= 0 && starts[row] <= ends[row] && ends[row] <= static_cast<double>(bytes.size));
    total += static_cast<size_t>(ends[row] - starts[row]);
    rising = rising && (row == 0 || ends[row - 1] <= starts[row]);
  }
  const auto span = count > 0 && rising ? static_cast<size_t>(ends[count - 1] - starts[0]) : 0;
  if (span >= BufferPool::kMinPooledBytes && span <= total + (total / 8)) {
    const double first = starts[0];
    for (size_t row = 0; row < count; ++row) {
      starts[row] -= first;
      ends[row] -= first;
    }
    Array content{DType::kUint8, {span}, {bytes.Slice(static_cast<size_t>(first), span)}, {}};
    return {packed.keys, {{std::move(content)}, {std::move(start_array)}, {std::move(end_array)}}};
  }
  Array content{DType::kUint8, {total}, {BufferPool::Global().Allocate(total)}, {}};
  for (size_t row = 0, filled = 0; row < count; ++row) {
    const auto length = static_cast<size_t>(ends[row] - starts[row]);
    if (length > 0) {
      std::memcpy(content.buffers[0].data() + filled, bytes.data() + static_cast<size_t>(starts[row]), length);
    }
    starts[row] = static_cast<double>(filled);
    filled += length;
    ends[row] = static_cast<double>(filled);
  }
  return {packed.keys, {{std::move(content)}, {std::move(start_array)}, {std::move(end_array)}}};
}

Record SelectLists(const Record& lists, const std::vector<RowRange>& ranges) {
  const auto* values = std::get_if<Array>(&lists.items[0].content);
  const Array& length_array = ArrayIn(lists, 1, DType::kFloat64);
  Array selected_lengths = SelectArray(length_array, ranges);
  Require(values != nullptr && !values->shape.empty() && values->shape[0] <= UINT32_MAX);

  const auto* lengths = reinterpret_cast<const double*>(length_array.buffers[0].data());
  std::vector<uint32_t> offsets(length_array.shape[0] + 1);
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    Require(lengths[row] >= 0 && lengths[row] <= static_cast<double>(values->shape[0] - offsets[row]));
    offsets[row + 1] = offsets[row] + static_cast<uint32_t>(lengths[row]);
  }
  std::vector<RowRange> parts;
  parts.reserve(ranges.size());
  for (const auto [start, length] : ranges) parts.push_back({offsets[start], offsets[start + length] - offsets[start]});
  // Lists that are all empty have no row to measure.
  Array selected = values->shape[0] == 0 ? *values : SelectArray(*values, parts, parts.size() == 1);
  return {lists.keys, {{std::move(selected)}, {std::move(selected_lengths)}}};
}

Value SelectField(const Value& field, const std::vector<RowRange>& ranges) {
  if (const auto* array = std::get_if<Array>(&field.content)) return {SelectArray(*array, ranges, ranges.size() == 1)};
  if (const auto* record = std::get_if<Record>(&field.content)) {
    return {record->items.size() == 2 ? SelectLists(*record, ranges) : SelectPacked(*record, ranges)};
  }
  const auto* list = std::get_if<List>(&field.content);
  if (list == nullptr) return field;
  CountWithin(ranges, list->items.size());
  return {List{SelectItems(list->items, 1, ranges)}};
}

}  // namespace

Value SelectRows(const Value& table, const std::vector<RowRange>& ranges) {
  const auto* fields = std::get_if<List>(&table.content);
  Require(fields != nullptr);
  List selected;
  selected.items.reserve(fields->items.size());
  for (const Value& field : fields->items) selected.items.push_back(SelectField(field, ranges));
  return {std::move(selected)};
}

}  // namespace tensorfeed
