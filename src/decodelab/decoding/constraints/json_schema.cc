#include "decodelab/decoding/constraints/json_schema.h"

#include <map>
#include <mutex>

#include "decodelab/api/options.h"
#include "decodelab/base/json.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/python_child.h"
#include "decodelab/decoding/constraints/pattern_constraint.h"

namespace decodelab {
namespace {

// Each schema is converted once, since that starts a process.
std::string PatternOfSchema(const std::string& schema) {
  static std::mutex mutex;
  static std::map<std::string, std::string> patterns;
  const std::scoped_lock lock(mutex);
  if (const auto known = patterns.find(schema); known != patterns.end()) return known->second;
  const std::string checked = DumpJson(ParseJson(schema, option::kJsonSchema.name));
  InstallExtra("schema");
  PythonChild child("json_schema", checked, "turn a JSON Schema into a pattern");
  const Json pattern = ParseOwnJson(child.NextLine().value_or(""));
  return patterns[schema] = pattern.get<std::string>();
}

ConstraintState::Pointer StartOfSchema(const ConstraintContext& context) {
  const std::string schema = context.settings.Get(option::kJsonSchema);
  return StartOfPattern(std::string(option::kJsonSchema.name), PatternOfSchema(schema), context);
}

}  // namespace

Constraint JsonSchemaConstraint() {
  return {.settings = {option::kJsonSchema},
          .start = StartOfSchema,
          .fingerprint = "1",
          .ends_in_time = true};
}

bool HasJsonSchema(const Settings& cell) {
  const std::string* schema = std::get_if<std::string>(cell.Find(option::kJsonSchema.name));
  return schema != nullptr && !schema->empty();
}

}  // namespace decodelab
