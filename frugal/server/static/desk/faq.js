// Add a question that the assistant could not answer to the FAQ, with its right answer.
import { post } from "../shared/api.js";
import { $, button } from "../shared/dom.js";
import { say } from "../shared/words.js";

const form = $("#faq form");
const failure = $("#faq .warn");
form.onreset = () => $("#faq").close();

// A button for a message of the log. The form starts with what the customer asked there, and with
// what staff answered next.
export const faqButton = (message) =>
  button(say("add_to_faq"), (pressed) => {
    const all = [...$("#log").children];
    const at = all.indexOf(message);
    const asked = all.slice(0, at + 1).findLast((each) => each.matches(".user"));
    const answered = all.slice(at).find((each) => each.matches(".staff"));
    const { question, answer } = form.elements;
    [question.value, answer.value] = [asked?.text ?? "", answered?.text ?? ""];
    failure.hidden = true;
    form.onsubmit = async (event) => {
      event.preventDefault();
      try {
        await post("api/staff/faq", { question: question.value, answer: answer.value });
        pressed.textContent = say("faq_added");
        form.reset();
      } catch {
        failure.hidden = false;
      }
    };
    $("#faq").showModal();
  });
