"""template.yaml as CloudFormation would fill it in, and what its roles allow."""

import re
from fnmatch import fnmatchcase

from cfnlint.decode import cfn_yaml

from tests.support.places import PROJECT

_NO_VALUE = object()


def listed(value):
    return value if isinstance(value, list) else [value]


class Stack:
    def __init__(self, parameters, names):
        """`names` has what a Ref gives for each bucket and queue that the test has made."""
        self.template = cfn_yaml.load(str(PROJECT / "template.yaml"))
        self._values = {"AWS::Partition": "aws", "AWS::Region": "us-east-1"}
        self._values |= {"AWS::StackName": "shop", "AWS::NoValue": _NO_VALUE, **names}
        for name, declared in self.template["Parameters"].items():
            value = str(parameters.get(name, declared["Default"]))
            assert re.fullmatch(declared.get("AllowedPattern", ".*"), value)
            is_list = declared["Type"] == "CommaDelimitedList"
            self._values[name] = value.split(",") if is_list else value

    def properties(self, resource):
        return self._filled(self.template["Resources"][resource]["Properties"])

    def environment(self):
        return self._filled(self.template["Globals"]["Function"]["Environment"]["Variables"])

    def grants(self, role):
        """Each action with one resource, and the prefix that it is limited to."""
        described = self.properties(role)
        managed = [self.properties(p) for p in described["ManagedPolicyArns"] if ":" not in p]
        return {
            (action, resource, s.get("Condition", {}).get("StringLike", {}).get("s3:prefix", "*"))
            for policy in (*managed, *described["Policies"])
            for s in policy["PolicyDocument"]["Statement"]
            for action in listed(s["Action"])
            for resource in listed(s["Resource"])
        }

    def allowing(self, role, action, resource, prefix=""):
        return {
            grant
            for grant in self.grants(role)
            if grant[0] == action and fnmatchcase(resource, grant[1])
            if fnmatchcase(prefix, grant[2])
        }

    def _filled(self, node):
        if isinstance(node, list):
            return [value for value in map(self._filled, node) if value is not _NO_VALUE]
        if not isinstance(node, dict):
            return node
        name = next(iter(node), "")
        if len(node) == 1 and name == "Condition":
            return self._filled(self.template["Conditions"][node[name]])
        if len(node) == 1 and (name == "Ref" or name.startswith("Fn::")):
            return self._call(name.removeprefix("Fn::"), node[name])
        return {key: self._filled(value) for key, value in node.items()}

    def _call(self, function, argument):
        if function == "If":
            return self._filled(argument[1 if self._filled({"Condition": argument[0]}) else 2])
        given = listed(self._filled(argument))
        return {
            "Ref": self._named,
            "GetAtt": lambda *parts: self._named(".".join(parts)),
            "Sub": lambda text, own={}: re.sub(
                r"\$\{(.*?)\}", lambda m: own.get(m[1]) or self._named(m[1]), text
            ),
            "Equals": lambda one, other: one == other,
            "Not": lambda value: not value,
            "Join": lambda separator, parts: separator.join(parts),
            "Split": lambda separator, text: text.split(separator),
            "Select": lambda number, parts: parts[number],
        }[function](*given)

    def _named(self, name):
        resource, _, attribute = name.partition(".")
        value = self._values.get(resource, resource)
        if attribute == "Arn" and resource.endswith("Bucket"):
            return f"arn:aws:s3:::{value}"
        return value
