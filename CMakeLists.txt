cmake_minimum_required(VERSION 3.24)
project(tensorfeed LANGUAGES CXX)

option(TENSORFEED_TESTS "Build the C++ unit tests under ASan and UBSan, and not the addon" OFF)
option(TENSORFEED_FUZZ "Build the libFuzzer targets under ASan and UBSan, and not the addon. It takes clang" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Fused multiply-add would make a result depend on which worker's processor computed it.
add_compile_options(-Wall -Wextra -ffp-contract=off)
if(TENSORFEED_TESTS OR TENSORFEED_FUZZ)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED grpc++)
# Only the shared xxHash has the entry points that choose vector instructions at run time.
# Debian's static libjpeg and libpng are not position-independent. The shared ones have versioned symbols.
pkg_check_modules(SHARED REQUIRED re2 protobuf libzstd sqlite3 libxxhash libjpeg libpng libwebp libwebpdemux libgif
  simdjson)

# A shared gRPC crashes when libtensorflow loads first, and binds to Node's OpenSSL. So these are linked in and hidden.
foreach(name grpc++ grpc gpr upb address_sorting cares z ssl crypto lz4 snappy)
  find_library(ARCHIVE_${name} NAMES lib${name}.a HINTS ${GRPC_LIBRARY_DIRS} REQUIRED)
  list(APPEND ARCHIVES ${ARCHIVE_${name}})
endforeach()
list(JOIN ARCHIVES "," ARCHIVE_GROUP)
set(ABSEIL ${GRPC_STATIC_LIBRARIES})
list(FILTER ABSEIL INCLUDE REGEX "^absl_")

file(GLOB CORE_SOURCES CONFIGURE_DEPENDS
  native/arena/*.cc native/codec/*.cc native/element/*.cc native/formats/*.cc native/interop/*.cc native/kernels/*.cc
  native/rpc/*.cc native/store/*.cc)
if(TENSORFEED_FUZZ)
  list(FILTER CORE_SOURCES EXCLUDE REGEX "/native/(arena|rpc|store)/[^/]+$")
endif()
add_library(tensorfeed_core STATIC ${CORE_SOURCES})
target_include_directories(tensorfeed_core PUBLIC native)
target_include_directories(tensorfeed_core SYSTEM PUBLIC ${GRPC_INCLUDE_DIRS} ${SHARED_INCLUDE_DIRS})
target_link_directories(tensorfeed_core PUBLIC ${GRPC_LIBRARY_DIRS} ${SHARED_LIBRARY_DIRS})
target_link_options(tensorfeed_core PUBLIC LINKER:--as-needed)
target_link_libraries(tensorfeed_core PUBLIC
  "$<LINK_GROUP:RESCAN,${ARCHIVE_GROUP}>" ${ABSEIL} ${SHARED_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})

if(TENSORFEED_TESTS)
  add_subdirectory(native/test)
  return()
elseif(TENSORFEED_FUZZ)
  add_subdirectory(native/fuzz)
  return()
endif()

file(GLOB ADDON_SOURCES CONFIGURE_DEPENDS native/addon/*.cc)
add_library(tensorfeed MODULE ${ADDON_SOURCES})
set(EXPORTS ${CMAKE_SOURCE_DIR}/native/addon/exports.map)
set_target_properties(tensorfeed PROPERTIES
  PREFIX "" SUFFIX ".node" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR} LINK_DEPENDS ${EXPORTS})
target_include_directories(tensorfeed SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(tensorfeed PRIVATE
  NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_DISABLE_DEPRECATED NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
# nodelete: gRPC's threads outlive a worker thread that loaded the addon, so its code must stay mapped.
target_link_options(tensorfeed PRIVATE LINKER:--exclude-libs,ALL LINKER:--version-script=${EXPORTS} LINKER:-z,nodelete)
target_link_libraries(tensorfeed PRIVATE tensorfeed_core)
